"""A restore brings back lost tokens, and no revoked one."""

import json

import pytest

from tests.backup.jobs import state


def write_tokens(shop, **names):
    """As a version does that keeps no record of what it revokes."""
    grants = {key: {"name": name, "role": "search"} for key, name in names.items()}
    (state(shop) / "tokens.json").write_text(json.dumps(grants))


@pytest.mark.parametrize(
    ("present", "restored"),
    [
        ({"a": "wiki"}, {"a"}),
        ({}, set()),
        ({"a": "wiki", "c": "later"}, {"a", "c"}),
        ({"c": "made after the loss"}, {"a", "b", "c"}),
        ({"c": "desk"}, {"a", "c"}),
        ("lost", {"a", "b"}),
        ("damaged", {"a", "b"}),
    ],
)
def test_tokens_after_a_restore(bakery, tmp_path, present, restored):
    path = state(bakery) / "tokens.json"
    write_tokens(bakery, a="wiki", b="desk")
    bakery.json("backup", str(tmp_path / "one"))
    if present == "lost":
        path.unlink()
    elif present == "damaged":
        path.write_text("{")
    else:
        write_tokens(bakery, **present)

    bakery.json("restore", str(tmp_path / "one"))

    assert set(json.loads(path.read_text())) == restored
