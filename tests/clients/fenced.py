"""What the tests of the fence run in its children."""

import os
import tempfile
import time


def build():
    return leave_a_file


def leave_a_file(then):
    """In a folder inside the temporary one. Returns the file's path."""
    handle, path = tempfile.mkstemp(prefix="left-", dir=tempfile.mkdtemp())
    os.close(handle)
    if then == "crash":
        os._exit(1)
    if then == "hang":
        time.sleep(60)
    return path
