"""A restore brings back lost tokens, and no revoked one."""

import json

import pytest

from indexfeed.job.token_files import TokenFiles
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


def test_tokens_that_an_earlier_version_has_all_replaced_stay_out_and_are_named(bakery, saved):
    write_tokens(bakery, a="app")
    bakery.json("backup", str(saved))
    write_tokens(bakery, b="app2")

    notes = bakery.json("restore", str(saved))["notes"]

    assert set(TokenFiles(state(bakery)).grants()) == {"b"}
    assert "1 token was not restored, as gone from tokens.json and so probably revoked: app" in notes


@pytest.mark.parametrize(("name", "restored"), [("later", {"a", "b", "c"}), ("desk", {"a", "c"})])
def test_tokens_return_beside_one_that_was_made_after_their_file_was_lost(bakery, saved, name, restored):
    files = TokenFiles(state(bakery))
    write_tokens(bakery, a="wiki", b="desk")
    bakery.json("backup", str(saved))
    files.path.unlink()
    files.write({"c": {"name": name, "role": "search"}})

    bakery.json("restore", str(saved))

    assert set(files.grants()) == restored
