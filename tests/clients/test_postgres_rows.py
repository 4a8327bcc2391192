"""Asking ahead changes nothing that a caller can see."""

from itertools import cycle

import pytest

from indexfeed import SourceError
from indexfeed.clients.sql.drivers import postgres_rows
from indexfeed.clients.sql.session import Unreadable
from tests.clients.sessions import connect, select

NUMBERS = "SELECT n FROM generate_series(1, 40) n"


@pytest.fixture
def session(postgres):
    with connect(postgres.url()) as session:
        yield session


@pytest.mark.parametrize("counts", [[1], [5], [7], [5, 5, 2], [3, 3, 9], [4, 4, 4, 1, 1]])
def test_every_row_comes_once_and_no_batch_is_larger_than_asked(session, counts):
    rows, found = session.run([NUMBERS], streamed=True), []

    for count in cycle(counts):
        if not (batch := rows.fetch(count)):
            break
        assert len(batch) <= count
        found += batch

    assert found == [(n,) for n in range(1, 41)]


@pytest.mark.parametrize(
    ("zone", "shown"),
    [("Etc/UTC", "2024-07-01T22:30:00+00:00"), ("Europe/Berlin", "2024-07-02T00:30:00+02:00")],
)
def test_times_and_days_are_those_of_the_connections_zone(postgres, monkeypatch, zone, shown):
    monkeypatch.setenv("PGTZ", zone)
    query = "SELECT at, at::date FROM (SELECT timestamptz '2024-07-01 22:30Z' AS at) one"

    with connect(postgres.url()) as session:
        [(at, day)] = session.run([query], streamed=True).fetch(5)

    assert (at.isoformat(), day.isoformat()) == (shown, shown[:10])


def test_an_error_in_the_rows_asked_ahead_comes_in_their_place(session):
    rows = session.run(["SELECT 1 / (11 - n) FROM generate_series(1, 40) n"], streamed=True)

    assert [len(rows.fetch(5)), len(rows.fetch(5))] == [5, 5]
    with pytest.raises(SourceError, match="division by zero"):
        rows.fetch(5)


def test_an_unreadable_value_in_the_rest_of_an_answer_loses_no_row(session):
    query = "SELECT n, CASE n WHEN 9 THEN 'infinity'::date END FROM generate_series(1, 9) n"
    rows = session.run([query], streamed=True)

    found = [row for count in (3, 3, 1, 5) for row in rows.fetch(count)]

    assert found == [*((n, None) for n in range(1, 9)), (9, Unreadable("infinity"))]


@pytest.mark.parametrize(("pause", "patience", "is_usable"), [(0.1, 60, True), (3, 0, False)])
def test_a_query_left_half_read_takes_no_rows_from_the_next(session, monkeypatch, pause, patience, is_usable):
    monkeypatch.setattr(postgres_rows, "_SETTLE_SECONDS", patience)
    rows = session.run([f"SELECT pg_sleep(CASE n WHEN 3 THEN {pause} END) FROM generate_series(1, 9) n"], streamed=True)
    rows.fetch(1), rows.fetch(1)

    assert session.reset() == is_usable
    if is_usable:
        assert len(select(session, NUMBERS)) == 40
