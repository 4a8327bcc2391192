import pytest

from indexfeed.targets.jsonl import JsonlTarget
from indexfeed.targets.local.target import LocalTarget
from indexfeed.targets.opensearch.target import OpenSearchTarget
from indexfeed.testing import check_target


@pytest.mark.parametrize("target", [LocalTarget, JsonlTarget])
def test_conforms(target, tmp_path):
    check_target(target, {}, tmp_path)


def test_opensearch_conforms(opensearch, tmp_path):
    settings = opensearch.new_index()
    del settings["type"]

    check_target(OpenSearchTarget, settings, tmp_path)
