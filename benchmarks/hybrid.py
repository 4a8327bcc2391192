"""Times trimmed searches of 1,000,000 passages in the local index, with meaning and without.

python -m benchmarks.hybrid [--passages 1000000] [--questions 60] [--folder KEPT]

The questions go through the default model. The passages are made-up words, and their vectors are random points
around one centre for each topic, since embedding them would take hours. `benchmarks.recall` has real vectors.
"""

import argparse
import json
import sqlite3
import string
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measuring import judge, measure, require
from indexfeed import Job
from indexfeed.cluster.entry import run_once
from indexfeed.embedders.cache import quantised
from indexfeed.job.components import open_components
from indexfeed.job.embedding import Embedding
from indexfeed.job.file.job_file import JobFile
from indexfeed.job.identity.reader import choose_reader
from indexfeed.model.content.passages import vector_key
from indexfeed.query.search import retrieve, search
from indexfeed.sync.control.options import Control, Options

JOB = """
[sources.reports]
type = "sql"
url = "sqlite:///reports.db"
query = "SELECT * FROM report"
id = "id"
acl = { allow_users = "readers" }
"""
READERS = {"everything": "all", "10%": "tenth", "10%, by topic": "team", "0.1%": "few"}
PARAGRAPHS, WORDS, TOPICS, COMMON = 10, 110, 1000, 50


def vocabulary():
    """Words whose shares follow Zipf's law. The commonest stand for those that a question's stop words remove."""
    chance = np.random.default_rng(1)
    words = ["".join(chance.choice(list(string.ascii_lowercase), chance.integers(4, 11))) for _ in range(50_000)]
    return np.array(words, object), np.cumsum(1 / np.arange(1, len(words) + 1))


def draw(chance, words, shares, count, skipped=0):
    low = shares[skipped - 1] if skipped else 0
    return words[np.searchsorted(shares, chance.uniform(low, shares[-1], count))]


def rows(count):
    chance, (words, shares) = np.random.default_rng(2), vocabulary()
    for id in range(count):
        paragraphs = draw(chance, words, shares, PARAGRAPHS * WORDS).reshape(PARAGRAPHS, WORDS)
        text = "\n\n".join(" ".join(one).ljust(760, ".") for one in paragraphs)  # too long to share a passage
        wanted = {"all": True, "tenth": id % 10 == 3, "team": id < count // 10, "few": id % 1000 == 7}
        yield id, " ".join(paragraphs[0][:4]), text, ",".join(name for name, may in wanted.items() if may)


def build(folder, passages):
    with closing(sqlite3.connect(folder / "reports.db")) as database, database:
        database.execute("CREATE TABLE report (id, title, content, readers)")
        database.executemany("INSERT INTO report VALUES (?, ?, ?, ?)", rows(passages // PARAGRAPHS))
    (folder / "indexfeed.toml").write_text(f"{JOB}[embedding]\n")
    file, chance = JobFile(folder / "indexfeed.toml"), np.random.default_rng(3)
    require(run_once(file, Control(), Options()).status == "ok", "the sync failed")
    with open_components(file) as components:
        embedding = Embedding(components)
        cache = embedding.cache(embedding.probed_model())
        centres = chance.normal(size=(TOPICS, cache.dimensions)).astype(np.float32)
        for documents in embedding.target.unembedded(cache):
            keys = [vector_key(text) for one in documents for text in one.texts]
            topics = np.arange(cache.size, cache.size + len(keys)) * TOPICS // (passages + 1)
            values = centres[topics] + chance.standard_normal((len(keys), cache.dimensions), np.float32)
            cache.add(dict(zip(keys, quantised(values), strict=True)))
    report = Job(file).sync()
    require(
        (report.status, report.vectors.embedded, cache.size) == ("ok", 0, passages), f"{report.vectors}, {cache.size}"
    )


def time_questions(folder, count):
    """Prints each side's seconds for each question, by reader. Every side and reader gets questions of its own."""
    chance, (words, shares) = np.random.default_rng(4), vocabulary()
    with open_components(JobFile(folder / "indexfeed.toml")) as components:
        plain = JobFile(folder / "indexfeed.toml", text=JOB)
        with open_components(plain) as without:
            sides = {
                "embedding": lambda question, reader: Embedding(components).meaning_of(question),
                "retrieve by words": lambda question, reader: retrieve(without, question, reader).passages,
                "retrieve": lambda question, reader: retrieve(components, question, reader).passages,
                "best by words": lambda question, reader: search(without, question, reader, mode="best").hits,
                "best": lambda question, reader: search(components, question, reader, mode="best").hits,
            }
            seconds = {name: {side: [] for side in sides} for name in READERS}
            for number in range(-1, count):  # the first only loads the model
                for name, user in READERS.items():
                    reader = choose_reader(components, user, False)
                    for side, ask in sides.items():
                        question = " ".join(draw(chance, words, shares, 6, COMMON))
                        started = time.perf_counter()
                        found = ask(question, reader)
                        seconds[name][side] += [time.perf_counter() - started] if number >= 0 else []
                        require(side not in ("retrieve", "best") or len(found) == 10, f"{side} found too few")
            require(not retrieve(components, question, reader).notes, "the embedder was not used")
    print(json.dumps(seconds))


def report(result):
    met = []
    for reader, seconds in json.loads(result.output).items():
        medians = {side: median(some) for side, some in seconds.items()}
        print(f"\na reader of {reader}:", ", ".join(f"{side} {1000 * one:.0f} ms" for side, one in medians.items()))
        print(f"the slowest retrieve took {1000 * max(seconds['retrieve']):.0f} ms")
        for side in ("retrieve", "best"):
            ratio = medians[side] / (medians[f"{side} by words"] + medians["embedding"])
            met.append(judge(f"{side}: {{}} the same by words, plus embedding the question", [ratio], at_most=3))
    print(f"\nthe peak is {result.peak_megabytes:.0f} MB, and {result.own_megabytes:.0f} MB without mapped files")
    return all([*met, judge("peak memory: {} 1,000 MB", [result.peak_megabytes / 1000], at_most=1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--questions", type=int, default=60)
    parser.add_argument("--folder", type=Path, help="where to keep the index for another run")
    parser.add_argument("--step", choices=["build", "time"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "build":
        return build(options.folder, options.passages)
    if options.step == "time":
        return time_questions(options.folder, options.questions)
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        arguments = "--folder", folder, "--passages", options.passages, "--questions", options.questions
        if not (folder / "indexfeed.toml").exists():
            print(f"indexing {options.passages:,} passages", flush=True)
            measure("benchmarks.hybrid", *arguments, "--step", "build")
        sys.exit(0 if report(measure("benchmarks.hybrid", *arguments, "--step", "time")) else 1)


if __name__ == "__main__":
    main()
