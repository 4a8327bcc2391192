"""Scores `search --mode best` on the Cranfield collection, by words alone and with the default model.

python -m benchmarks.ranking FOLDER [--target '{"type": "solr", "url": "...", "index": "..."}']

The folder holds cran.all.1400, cran.qry and cranqrel. The measure is nDCG@10, with a gain of 1 for each relevant
document, averaged over the questions as they were typed.
"""

import argparse
import json
import math
import re
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean

import tomlkit

from benchmarks.measuring import require
from indexfeed import Job

SOURCE = {
    "type": "sql",
    "url": "sqlite:///abstracts.db",
    "query": "SELECT * FROM abstract",
    "id": "id",
    "acl": "public",
}
GOALS = {"words": 0.385, "words and meaning": 0.44}


def records(path):
    """Each one's number, and its parts by their letters."""
    for record in re.split(r"(?m)^\.I ", path.read_text())[1:]:
        number, *parts = re.split(r"(?m)^\.([TABW])\s*$", record)
        yield (
            number.strip(),
            {letter: " ".join(text.split()) for letter, text in zip(parts[::2], parts[1::2], strict=True)},
        )


def judgements(path):
    relevant = defaultdict(set)
    for question, document, grade in map(str.split, filter(str.strip, path.read_text().splitlines())):
        if int(grade) > 0:
            relevant[int(question)].add(document)
    return relevant


def ndcg(found, relevant):
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    return sum(gain for gain, id in zip(gains, found, strict=False) if id in relevant) / sum(gains[: len(relevant)])


def score(job, questions, relevant):
    scores = []
    for number, question in enumerate(questions, 1):
        results = job.search(question, mode="best")
        require(not results.notes, results.notes)
        scores.append(ndcg([hit.id for hit in results.hits], relevant[number]))
    return mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", type=json.loads, default={})
    options = parser.parse_args()
    questions = [parts["W"] for _, parts in records(options.folder / "cran.qry")]
    relevant, met = judgements(options.folder / "cranqrel"), []
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        with closing(sqlite3.connect(Path(folder, "abstracts.db"))) as database, database:
            database.execute("CREATE TABLE abstract (id, title, content)")
            rows = ((number, parts["T"], parts["W"]) for number, parts in records(options.folder / "cran.all.1400"))
            database.executemany("INSERT INTO abstract VALUES (?, ?, ?)", rows)
        path, table = Path(folder, "indexfeed.toml"), {"target": options.target, "sources": {"abstracts": SOURCE}}
        for (name, goal), more in zip(GOALS.items(), ({}, {"embedding": {}}), strict=True):
            path.write_text(tomlkit.dumps(table | more))
            job = Job.load(path)
            report = job.sync()
            require(report.status == "ok", report.first_error() or report.vectors)
            figure = score(job, questions, relevant)
            met.append(figure >= goal)
            print(f"nDCG@10 by {name}: {figure:.3f}; the goal of at least {goal} is {'met' if met[-1] else 'MISSED'}")
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
