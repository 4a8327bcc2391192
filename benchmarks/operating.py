"""Times the operator's commands on the service benchmark's job, at one size and at ten times that.

python -m benchmarks.operating [--documents 1000000]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import hits, measure, require
from benchmarks.service import WORDS, prepare

GOAL = 12.5


def measure_commands(documents):
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        prepare(Path(folder), documents)
        job, saved = Path(folder, "indexfeed.toml"), Path(folder, "job.backup")
        commands = {
            "status": ["status"],
            "exposure": ["exposure"],
            "exposure of the commonest word": ["exposure", WORDS[0]],
            "backup": ["backup", saved],
            "restore": ["restore", saved],
            "forget": ["forget", "articles", documents * 7 // 10],  # the last row that the source still has
        }
        results = {name: measure("indexfeed", *command, "--json", "-c", job) for name, command in commands.items()}
        require(json.loads(results["exposure"].output)["total"] == documents, "exposure has not seen every document")
        require(hits(job, "*") == documents - 1, "restore and forget did not leave every document but one")
    return results


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--documents", type=int, default=1_000_000)
    documents = parser.parse_args().documents
    small, large = measure_commands(documents // 10), measure_commands(documents)
    print(f"{'':32}{'seconds':>24}{'peak MB, without mapped files':>32}")
    for name, before in small.items():
        after = large[name]
        times = f"{before.seconds:8.1f}{after.seconds:8.1f}{after.seconds / before.seconds:6.1f} x"
        print(f"{name:32}{times}{before.own_megabytes:24.0f}{after.own_megabytes:8.0f}")
    worst = max(large[name].seconds / small[name].seconds for name in small)
    print(f"the worst is {worst:.1f} x; the goal of {GOAL} x is {'met' if worst <= GOAL else 'MISSED'}")
    sys.exit(0 if worst <= GOAL else 1)


if __name__ == "__main__":
    main()
