"""A killed parser leaves no copy of its file in Tika's temporary folder."""

import io
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from PIL import Image

from indexfeed.clients.fence.parent import Fence, FenceLimits
from indexfeed.pipeline.archives.compound_file import compound_file
from indexfeed.pipeline.extract.child import build

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks at Linux's /proc and /tmp")

_PARSE_FOR_EVER = """
import contextlib, os, sys
from indexfeed.pipeline.extract.parse import parse
from indexfeed.pipeline.extract.parsers.tika import library
library.use_own_temporary_folder = lambda: False
{}
data = sys.stdin.buffer.read()
while True:
    with contextlib.suppress(ValueError):
        parse(data, "")
"""


def copies_of(data):
    found = []
    for path in [*Path("/tmp").glob("apache-tika-*"), *Path(tempfile.gettempdir()).glob("*/apache-tika-*")]:
        with suppress(OSError), path.open("rb") as file:
            if file.read(5000) == data[:5000]:
                found.append(path)
    return found


def comes_about(condition, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if condition():
            return True
    return False


@contextmanager
def parsing(data, preparation=""):
    """Kills the parser at the end, as a fence does."""
    command = [sys.executable, "-c", _PARSE_FOR_EVER.format(preparation)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as parser:
        try:
            parser.stdin.write(data)
            parser.stdin.close()
            yield parser
        finally:
            os.killpg(parser.pid, signal.SIGKILL)


def is_stopped_with_a_copy(parser, data):
    if not copies_of(data):
        return False
    parser.send_signal(signal.SIGSTOP)
    os.waitpid(parser.pid, os.WUNTRACED)
    if copies_of(data):
        return True
    parser.send_signal(signal.SIGCONT)
    return False


def onenote(content):
    return bytes.fromhex("e4525c7b8cd8a74daeb15378d02996d3") + content


def ole(content):
    return compound_file({"Other": content})


@pytest.mark.parametrize(("holding", "preparation"), [(onenote, ""), (ole, "del os.memfd_create")])
def test_copy_is_found_and_removed_where_tikas_folder_cannot_be_chosen(holding, preparation):
    data = holding(os.urandom(200) + bytes(2**23))

    with parsing(data, preparation) as parser:
        assert comes_about(lambda: is_stopped_with_a_copy(parser, data), 20)

    assert comes_about(lambda: not copies_of(data), 10)


@pytest.mark.parametrize(("crashes", "reason"), [(False, "took longer than 3s"), (True, "signal SIGKILL")])
def test_a_picture_is_removed_when_its_fenced_parser_ends(crashes, reason):
    file = io.BytesIO()
    Image.frombytes("RGB", (100, 100), os.urandom(30_000)).save(file, "JPEG")
    picture = file.getvalue()
    rtf = rb"{\rtf1 Private " + (rb"{\pict\jpegblip %s}" % picture.hex().encode()) * 200 + b"}"

    with closing(Fence(build, FenceLimits(timeout=3, memory=2**31))) as fence, ThreadPoolExecutor(1) as thread:
        assert fence.start() is None
        parser = fence._child._process
        parsed = thread.submit(fence.map, [("parse", rtf, "a.rtf", None, None, None, None)])
        assert comes_about(lambda: is_stopped_with_a_copy(parser, picture), 10)
        if crashes:
            parser.kill()
        [failure] = parsed.result()

        assert reason in failure.reason
        assert copies_of(picture) == []
