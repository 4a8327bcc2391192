import pytest

from indexfeed.targets.jsonl import JsonlTarget
from indexfeed.targets.local.target import LocalTarget
from indexfeed.testing import check_target


@pytest.mark.parametrize("target", [LocalTarget, JsonlTarget])
def test_conforms(target, tmp_path):
    check_target(target, {}, tmp_path)
