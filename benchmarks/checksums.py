"""Syncs a large PostgreSQL table by range checksums, unchanged and with scattered changes, beside the bare read.

python -m benchmarks.checksums [--rows 1000000] [--changes 1000] [--rounds 3]
"""

import argparse
import random
import sys
import tempfile
from itertools import islice
from pathlib import Path

import psycopg

from benchmarks.measuring import compare, hits, judge, measure, require, sync
from benchmarks.rows import JOB, fill
from tests.servers.postgres import Postgres, find_programs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--changes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not find_programs():
        sys.exit("this benchmark needs PostgreSQL's initdb and pg_ctl")
    rows, changes, chance = options.rows, options.changes, random.Random(2)
    with Postgres() as server, tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        url, job = server.url(), Path(folder, "indexfeed.toml")
        job.write_text(JOB.format(url=url) + 'change_detection = "checksum"\n')
        print(f"writing {rows:,} rows, and syncing them once", flush=True)
        fill(url, rows)
        sync(job, added=rows)

        untouched = iter(chance.sample(range(1, rows + 1), changes * options.rounds))

        def change_and_sync():
            """A tenth of the changes are deletes, a tenth inserts, and the rest updates."""
            word = f"changed{chance.randrange(10**9)}"
            with psycopg.connect(url) as connection:
                ids, few = list(islice(untouched, changes - changes // 10)), changes // 10
                connection.execute("UPDATE article SET title = title || ' ' || %s WHERE id = ANY(%s)", [word, ids])
                connection.execute("UPDATE article SET id = id + %s WHERE id = ANY(%s)", [rows, ids[:few]])
            result = sync(job, added=few, deleted=few, updated=len(ids) - few, unchanged=rows - len(ids))
            require(hits(job, word) == len(ids), "the changed rows are not found")
            return result

        bare = {"bare read": lambda: measure("benchmarks.bare", "read", url)}
        unchanged = compare({"unchanged sync": lambda: sync(job, unchanged=rows), **bare}, options.rounds)
        changed = compare({"sync of the changes": change_and_sync, **bare}, options.rounds)
    met = [
        judge("an unchanged sync takes {} the bare read", unchanged, at_most=0.6),
        judge(f"with {changes:,} scattered changes it takes {{}} the bare read", changed, at_most=1.0),
    ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
