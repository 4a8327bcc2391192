"""What followers and runs share: hints that wait, passes that are wanted, and each follower's state."""
