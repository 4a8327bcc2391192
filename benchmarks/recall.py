"""Compares the nearest vectors that the local target finds with those of an exact search, on real vectors.

python -m benchmarks.recall FOLDER... [--vectors 200000] [--keep FILE]

Each sentence of the HTML files in these folders is embedded with the default model, as sentences are much quicker to
embed than passages. 300 of them are kept apart as questions. The exact search uses the model's 32-bit vectors.
"""

import argparse
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from indexfeed.embedders.cache import VectorCache, quantised
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.batches import batched

QUESTIONS, GOAL = 300, 0.95


class Readable:
    def __init__(self, keys):
        self._keys = set(keys.tolist())

    @property
    def identity(self):
        return object()  # so that no question profits from an earlier one

    def at_most(self):
        return len(self._keys)

    def all(self):
        return list(self._keys)

    def among(self, keys):
        return list(self._keys.intersection(keys))


def sentences(folders):
    """Distinct ones, in the order of their files."""
    found = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*.html")):
        for paragraph in LexborHTMLParser(path.read_text(errors="replace")).css("p"):
            parts = re.split(r"(?<=[.?]) (?=[A-Z])", " ".join(paragraph.text().split()))
            found |= dict.fromkeys(part for part in parts if 30 < len(part) < 300)
    return list(found)


def embed(texts, folder):
    (folder / "indexfeed.toml").write_text("[embedding]\n")
    with open_components(JobFile(folder / "indexfeed.toml")) as components:
        return np.concatenate([np.array(components.embedder.embed(some), np.float32) for some in batched(texts, 500)])


def recall(cache, units, questions, keys):
    readable, theirs, shares = Readable(keys), units[keys], []
    for question, vector in zip(questions, quantised(questions), strict=True):
        exact = set(keys[np.argpartition(-(theirs @ question), 10)[:10]].tolist())
        shares.append(len(exact & cache.shortlist(vector, readable).nearest(vector, 10).keys()) / 10)
    return mean(shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--vectors", type=int, default=200_000)
    parser.add_argument("--keep", type=Path, help="a .npy file that keeps the vectors for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        if options.keep and options.keep.exists():
            values = np.load(options.keep)
        else:
            values = embed(sentences(options.folders)[: options.vectors + QUESTIONS], Path(folder))
            if options.keep:
                np.save(options.keep, values)
        apart = random.Random(1).sample(range(len(values)), QUESTIONS)
        questions, values = values[apart], np.delete(values, apart, axis=0)
        units, keys = values / np.linalg.norm(values, axis=1, keepdims=True), np.arange(len(values))
        cache = VectorCache(Path(folder), "model", values.shape[1])
        cache.add(dict(enumerate(quantised(values))))
        cache.tidy([keys.tolist()])
        readers = {
            "everything": keys,
            "10%": keys[::10],
            "10%, by topic": keys[: len(keys) // 10],
            "0.1%": keys[::1000],
        }
        figures = {name: recall(cache, units, questions, some) for name, some in readers.items()}
    for name, figure in figures.items():
        verdict = "met" if figure >= GOAL else "MISSED"
        print(
            f"recall@10 in {len(keys):,} vectors for a reader of {name}: {figure:.3f}; the goal of {GOAL} is {verdict}"
        )
    sys.exit(0 if min(figures.values()) >= GOAL else 1)


if __name__ == "__main__":
    main()
