"""Syncs a PostgreSQL table with and without a fenced plug-in that does nothing, and prints the ratio.

python -m benchmarks.plugins [--rows 200000] [--rounds 3]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import compare, conclude, hits, require, sync
from benchmarks.rows import JOB, fill
from tests.servers.postgres import Postgres, find_programs

PLUGIN = """
[[plugins]]
call = "rules.py:same"
"""
RULES = """
def same(document):
    return document
"""


def first_sync(text, rows):
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        job = Path(folder, "indexfeed.toml")
        job.write_text(text)
        Path(folder, "rules.py").write_text(RULES)
        result = sync(job, added=rows)
        require(hits(job, "*") == rows, f"the index does not hold {rows} documents")
        require(hits(job, "author:author1*"), "a search by author finds nothing")
        sync(job, unchanged=rows)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not find_programs():
        sys.exit("this benchmark needs PostgreSQL's initdb and pg_ctl")
    with Postgres() as server:
        print(f"writing {options.rows:,} rows", flush=True)
        fill(server.url(), options.rows)
        plain = JOB.format(url=server.url())
        sides = {
            "with the plug-in": lambda: first_sync(plain + PLUGIN, options.rows),
            "without": lambda: first_sync(plain, options.rows),
        }
        ratios = compare(sides, options.rounds)
    conclude("first sync with a fenced plug-in: {} the time without", ratios, at_most=1.5)


if __name__ == "__main__":
    main()
