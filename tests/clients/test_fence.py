"""A fenced child's temporary files end with it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from indexfeed.clients.fence.parent import Fence, FenceLimits
from tests.clients.fenced import build

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and locks on folders")

_PARENT = """
import sys, time
from indexfeed.clients.fence.parent import Fence, FenceLimits
from tests.clients.fenced import build

fence = Fence(build, FenceLimits(timeout=60, memory=2**30))
fence.start()
print(fence._child._process.pid, flush=True)
fence.map([sys.argv[1]])
time.sleep(60)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def new_fence(timeout=60):
    return closing(Fence(build, FenceLimits(timeout, memory=2**30)))


def left_in(folder):
    return [name for _, _, names in os.walk(folder) for name in names if name.startswith("left-")]


def comes_about(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@contextmanager
def killed_parent(temporary, then):
    """Gives the id of a child that has made its file. Its parent is killed at the end."""
    command = [sys.executable, "-c", _PARENT, then]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as parent:
        try:
            child = int(parent.stdout.readline())
            assert comes_about(lambda: left_in(temporary))
            yield parent, child
        finally:
            parent.kill()


@pytest.mark.parametrize(("then", "reason"), [("crash", "exit status 1"), ("hang", "took longer")])
def test_a_child_that_fails_leaves_nothing(temporary, then, reason):
    with new_fence(timeout=0.5) as fence:
        [failure] = fence.map([then])

        assert (reason in failure.reason, left_in(temporary)) == (True, [])


@posix_only
def test_a_childs_folder_is_private_and_lasts_until_its_own_fence_closes(temporary):
    with new_fence() as fence:
        [path] = map(Path, fence.map(["return"]))
        with new_fence() as other:
            other.map(["return"])

        assert (left_in(temporary), path.parents[1].stat().st_mode & 0o777) == ([path.name], 0o700)

    assert list(temporary.iterdir()) == []


@posix_only
@pytest.mark.parametrize("then", ["return", "hang"])
def test_a_child_removes_its_files_when_its_parent_is_killed(temporary, then):
    with killed_parent(temporary, then):
        pass

    assert comes_about(lambda: not list(temporary.iterdir()))


@posix_only
def test_the_next_fence_removes_the_files_when_both_were_killed(temporary):
    with killed_parent(temporary, "hang") as (parent, child):
        parent.send_signal(signal.SIGSTOP)
        os.waitpid(parent.pid, os.WUNTRACED)
        os.kill(child, signal.SIGKILL)
    assert left_in(temporary)

    with new_fence() as fence:
        fence.start()

    assert list(temporary.iterdir()) == []
