"""The built-in embedders, which turn texts into vectors."""
