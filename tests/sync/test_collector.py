"""The cycle collector's threshold, while runs and hints share a process."""

import gc
from contextlib import ExitStack

from indexfeed.sync.control.collector import collecting_briefly, collecting_rarely


def test_run_that_begins_beside_a_follower_does_not_lengthen_its_pauses():
    usual = gc.get_threshold()
    with ExitStack() as follower:
        follower.enter_context(collecting_briefly())
        brief = gc.get_threshold()
        with collecting_rarely():
            assert gc.get_threshold() == brief
            follower.close()
            assert gc.get_threshold() > brief

    assert gc.get_threshold() == usual
