"""`backup` and `restore`: a job's state as one file."""
