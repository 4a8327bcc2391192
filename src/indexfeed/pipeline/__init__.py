"""What happens to a document between its source and the target."""
