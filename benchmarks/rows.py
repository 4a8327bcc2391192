"""Syncs a large PostgreSQL table beside the bare scripts, and prints the ratios.

python -m benchmarks.rows [--rows 1000000] [--rounds 3]
"""

import argparse
import json
import random
import shutil
import string
import sys
import tempfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.measuring import measure
from tests.servers.postgres import Postgres, find_programs

JOB = """
[sources.articles]
type = "sql"
url = "{url}"
query = "SELECT * FROM article"
id = "id"
map = {{ title = "title", content = "body", author = "author", modified = "changed" }}
acl = {{ allow_groups = "readers" }}
"""
COMPARISONS = (("first sync", "bare load", 1.5), ("unchanged sync", "bare read", 2.0))
MEMORY_GOAL_MB = 600


def fill(url, rows):
    """About 650 bytes a row. Words follow Zipf's law over a vocabulary of 50,000."""
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 10))) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE article (id bigint PRIMARY KEY, title text, body text, author text, readers text,"
            " price numeric(10, 2), changed timestamptz)"
        )
        with connection.cursor().copy("COPY article FROM STDIN") as copy:
            for id in range(1, rows + 1):
                words = chance.choices(vocabulary, cum_weights=weights, k=81)
                author = f"author{chance.randrange(1000)}"
                readers = f"team{chance.randrange(200)},team{chance.randrange(200)}"
                price = Decimal(chance.randrange(100_000)) / 100
                changed = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(10**8))
                copy.write_row((id, " ".join(words[:6]), " ".join(words[6:]), author, readers, price, changed))
        connection.execute("VACUUM (FREEZE, ANALYZE) article")  # or the first reader would pay for it
        connection.execute("CHECKPOINT")


def one_round(url, rows, folder):
    job, bare = folder / "indexfeed.toml", folder / "bare"
    bare.mkdir(parents=True)
    job.write_text(JOB.format(url=url))
    results = {
        "bare load": measure("benchmarks.bare", "load", url, bare),
        "first sync": measure("indexfeed", "sync", "--json", "-c", job),
        "bare read": measure("benchmarks.bare", "read", url),
        "unchanged sync": measure("indexfeed", "sync", "--json", "-c", job),
    }
    found = json.loads(measure("indexfeed", "search", "*", "--json", "-c", job)[3])["total"]
    counts = json.loads(results["first sync"][3])["added"], json.loads(results["unchanged sync"][3])["unchanged"], found
    if counts != (rows, rows, rows):
        sys.exit(f"added, unchanged and found are {counts}, not {rows} each")
    shutil.rmtree(folder)
    return results


def report(rounds):
    """Returns whether every goal is met."""
    by_name = defaultdict(list)
    for results in rounds:
        for name, result in results.items():
            by_name[name].append(result)
    print(f"\n{'':16}{'seconds':>9}{'CPU':>7}{'peak MB':>9}   (medians; the highest peak)")
    for name, results in by_name.items():
        seconds, cpu, megabytes, _ = zip(*results, strict=True)
        print(f"{name:16}{median(seconds):9.1f}{median(cpu):7.1f}{max(megabytes):9.0f}")
    met = True
    for ours, floor, goal in COMPARISONS:
        ratios = [results[ours][0] / results[floor][0] for results in rounds]
        peak = max(results[ours][2] for results in rounds)
        good = median(ratios) <= goal and peak <= MEMORY_GOAL_MB
        met = met and good
        print(
            f"{ours}: {median(ratios):.2f} x the {floor} (rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)});"
            f" the goal of {goal} x and {MEMORY_GOAL_MB} MB is {'met' if good else 'MISSED'}"
        )
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not find_programs():
        sys.exit("this benchmark needs PostgreSQL's initdb and pg_ctl")
    with Postgres() as server, tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        print(f"writing {options.rows:,} rows", flush=True)
        fill(server.url(), options.rows)
        rounds = []
        for number in range(1, options.rounds + 1):
            rounds.append(one_round(server.url(), options.rows, Path(folder, str(number))))
            print(f"round {number}:", ", ".join(f"{name} {r[0]:.1f} s" for name, r in rounds[-1].items()), flush=True)
    sys.exit(0 if report(rounds) else 1)


if __name__ == "__main__":
    main()
