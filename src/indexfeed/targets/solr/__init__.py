"""The `solr` target."""
