"""The third-party package in `examples/` works, and stays small."""

import ast
import json
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from indexfeed import Job
from indexfeed.testing import check_source

PACKAGE = Path(__file__).parent.parent / "examples/indexfeed-jsonlines"
CODE = (PACKAGE / "indexfeed_jsonlines.py").read_text(encoding="utf-8")
JOB = """
[sources.tickets]
type = "jsonlines"
path = "tickets.jsonl"
acl = { allow_users = "owner" }
"""
PRINTER = {"id": 1, "title": "Printer jam", "content": "Paper is stuck", "owner": "ann", "tags": ["office"]}
BADGE = {"id": "b", "title": "Lost badge", "content": "Paper form sent", "owner": "bob"}
CHAIR = {"id": 3, "title": "Broken chair", "owner": "ann"}


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    """What pip would make of the package's own pyproject.toml."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    info = tmp_path / "site/indexfeed_jsonlines-0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {value}" for name, value in points.items()), sep="\n", file=file)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.syspath_prepend(PACKAGE)


@pytest.fixture
def tickets(tmp_path):
    write(tmp_path / "tickets.jsonl", PRINTER, BADGE, CHAIR)
    return tmp_path / "tickets.jsonl"


@pytest.fixture
def job(tmp_path, tickets):
    (tmp_path / "indexfeed.toml").write_text(JOB)
    return Job.load(tmp_path / "indexfeed.toml")


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def found(job, query, user):
    return sorted(hit.id for hit in job.search(query, user=user).hits)


def test_source_has_under_60_lines_and_needs_only_the_public_api():
    nodes = list(ast.walk(ast.parse(CODE)))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    assert len(CODE.splitlines()) < 60
    assert {name for name in modules if name.split(".")[0] not in sys.stdlib_module_names} == {"indexfeed"}


def test_source_passes_the_conformance_checks(tmp_path, tickets):
    edited = PRINTER | {"content": "Mended"}

    check_source(
        import_module("indexfeed_jsonlines").JsonLinesSource,
        {"path": tickets.name, "batch_size": 2},
        tmp_path,
        edit=lambda: write(tickets, edited, BADGE, CHAIR) or "1",
        remove=lambda: write(tickets, edited, CHAIR) or "b",
        outage=tickets.unlink,
    )


def test_job_finds_the_source_by_its_entry_point_and_follows_changes(job, tickets):
    assert job.sync().added == 3
    assert (found(job, "paper", "ann"), found(job, "paper", "bob")) == (["1"], ["b"])
    write(tickets, PRINTER | {"content": "Mended"}, CHAIR)

    report = job.sync()

    assert (report.status, report.updated, report.deleted, report.unchanged) == ("ok", 1, 1, 1)
    assert (found(job, "mended", "ann"), found(job, "paper", "bob")) == (["1"], [])


def test_byte_order_mark_blank_lines_and_windows_line_ends_change_nothing(job, tickets):
    tickets.write_bytes(b"\xef\xbb\xbf" + tickets.read_bytes().replace(b"\n", b"\r\n\r\n"))

    report = job.sync()

    assert (report.status, report.added) == ("ok", 3)


@pytest.mark.parametrize("broken", ['{"id": "b", "tit', '{"title": "No id"}', "[]"])
def test_broken_line_is_named_and_deletes_nothing(job, tickets, broken):
    job.sync()
    tickets.write_text("\n".join([json.dumps(PRINTER), broken, json.dumps(CHAIR | {"content": "Glued"})]))

    report = job.sync()

    assert (report.status, report.deleted, report.updated) == ("failed", 0, 1)
    assert "tickets.jsonl, line 2" in str(report.sources["tickets"])
    assert found(job, "badge", "bob") == ["b"]
