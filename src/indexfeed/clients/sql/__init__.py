"""Reading from SQL databases: URLs, statements, drivers and the pool."""
