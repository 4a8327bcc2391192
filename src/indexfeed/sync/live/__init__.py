"""Applies hints: between runs in a follower, and during a run beside its passes."""
