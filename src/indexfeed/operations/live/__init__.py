"""Between runs: following change streams, and reading single items again."""
