"""What the targets on search servers share. Each server supplies only the `Server` in `server.py`."""
