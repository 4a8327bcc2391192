"""The real process, ended in the middle of a first load."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from tests.world.world import counts

ROWS = 3000
# Waits at one row for as long as the gate file exists, so that the load is always half done.
GATE = """
import pathlib, time
def rule(doc):
    while doc.id == "2000" and pathlib.Path(__file__).with_name("gate").exists():
        time.sleep(0.02)
    return doc
"""


@pytest.fixture
def halfway(any_shop):
    shop = any_shop.bulk(ROWS)
    (shop.folder / "rules.py").write_text(GATE)
    (shop.folder / "gate").touch()
    shop.source["batch_size"] = 100
    shop.job |= {"plugins": [{"call": "rules.py:rule"}], "workers": 1, "commit_interval": "50ms"}
    with shop.spawn("sync", "--json") as process:
        shop.job = None
        try:
            while shop.json("status")["sources"]["articles"]["documents"] < 1000:
                assert process.poll() is None, process.communicate()
                time.sleep(0.1)
            yield shop, process
        finally:
            process.kill()


def test_after_sigkill_the_next_run_sends_only_the_rest(halfway):
    shop, process = halfway
    assert shop.json("search", "words")["total"] >= 1000
    assert shop.json("runs")[0]["status"] == "running"
    assert "being synced by another process" in shop.error("sync", status=1)

    process.send_signal(signal.SIGKILL)
    process.wait()
    (shop.folder / "gate").unlink()
    report = shop.json("sync")

    assert 1000 <= report["unchanged"] < 2000
    assert report["added"] + report["unchanged"] == shop.json("search", "*")["total"] == ROWS
    assert [run["status"] for run in shop.json("runs")] == ["ok", "interrupted"]


def test_ctrl_c_keeps_what_is_done_and_says_so(halfway):
    shop, process = halfway

    process.send_signal(signal.SIGINT)
    assert "stopping" in process.stderr.readline()
    (shop.folder / "gate").unlink()
    output, errors = process.communicate()

    done = json.loads(output)["added"]
    assert (process.returncode, "Traceback" in errors, done < ROWS) == (130, False, True)
    assert counts(shop.json("sync")) == {"added": ROWS - done, "unchanged": done}


def test_progress_bar_shows_on_a_terminal_only(shop):
    command = [sys.executable, "-m", "indexfeed", "sync", "--json", "-c", str(shop.stock().write())]
    ours, theirs = pty.openpty()

    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)

    assert b"articles" in os.read(ours, 100_000)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    os.close(ours)
    os.close(theirs)
