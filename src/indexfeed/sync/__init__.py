"""Runs: scan, compare, deliver, sweep. Start at `run.py`."""
