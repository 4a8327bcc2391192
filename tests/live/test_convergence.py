"""Seeded random transactions while the follower, the database and the connection fail."""

from proof.live import run_rounds


def test_the_index_ends_equal_to_a_fresh_load(server, tmp_path):
    assert run_rounds(server, tmp_path, seed=1, faults=["none", "kill", "cut", "restart", "run"]) == []
