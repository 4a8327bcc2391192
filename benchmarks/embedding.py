"""Embeds the Cranfield abstracts beside sentence-transformers, with the same model, and prints the ratio.

python -m benchmarks.embedding CRANFIELD_FOLDER [--peer-python PYTHON] [--texts 600] [--rounds 3]

Both sides run all-MiniLM-L6-v2 on every core, as they do by default: ours with 8-bit weights, and the peer with 32-bit
ones. The cosine between their vectors shows what that costs. Loading the model is not timed.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import compare, conclude, install_peer, measure, measure_program, require

MAX_TOKENS = 256
"""The peer's own limit for this model."""
BATCH_SIZES = (1, 4, 8, 16, 32, 64)
TRIAL_TEXTS = 192
JOB = f"""
[embedding]
max_tokens = {MAX_TOKENS}

[sources.none]
type = "files"
path = "."
acl = "public"
"""
PEER = f"""
import json, sys, time
import numpy
from sentence_transformers import SentenceTransformer

folder, count, *batch_sizes = sys.argv[1:]
with open(folder + "/texts.json") as file:
    texts = json.load(file)[: int(count)]
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
model.max_seq_length = {MAX_TOKENS}
model.encode(texts[:8])
seconds = []
for size in batch_sizes:
    started = time.perf_counter()
    vectors = model.encode(texts, batch_size=int(size))
    seconds.append(time.perf_counter() - started)
numpy.save(folder + "/peer.npy", vectors)
print(json.dumps(seconds))
"""


def abstracts(folder):
    records = re.split(r"^\.I \d+\n", (folder / "cran.all.1400").read_text(), flags=re.MULTILINE)
    texts = [" ".join(record.partition(".W\n")[2].split()) for record in records]
    return [text for text in texts if text]


def embed_ours(folder):
    """Runs in a process of its own, as the peer does, and hands over as many texts at a time as a sync would."""
    from indexfeed.job.components import open_components
    from indexfeed.job.file.job_file import JobFile
    from indexfeed.model.batches import batched

    texts = json.loads((folder / "texts.json").read_text())
    with open_components(JobFile(folder / "indexfeed.toml")) as components:
        embedder = components.embedder
        embedder.embed(texts[:8])
        started = time.perf_counter()
        vectors = [vector for batch in batched(texts, embedder.texts_at_once) for vector in embedder.embed(batch)]
        seconds = time.perf_counter() - started
    np.save(folder / "ours.npy", vectors)
    print(json.dumps([seconds]))


def reported_seconds(measurement):
    return json.loads(measurement.output.splitlines()[-1])


def without_loading(measurement):
    return measurement._replace(seconds=reported_seconds(measurement)[0])


def best_batch_size(python, folder):
    seconds = reported_seconds(measure_program(python, "-c", PEER, folder, TRIAL_TEXTS, *BATCH_SIZES))
    trials = dict(zip(BATCH_SIZES, seconds, strict=True))
    print("the peer's batch sizes:", ", ".join(f"{size} takes {took:.2f} s" for size, took in trials.items()))
    return min(trials, key=trials.get)


def cosines(folder):
    ours, peers = np.load(folder / "ours.npy"), np.load(folder / "peer.npy")
    return (ours * peers).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(peers, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cranfield", type=Path, help="the folder that holds cran.all.1400")
    parser.add_argument("--peer-python", help="a Python that has sentence-transformers; by default, one is installed")
    parser.add_argument("--texts", type=int, default=600)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts = abstracts(options.cranfield)[: options.texts]
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as scratch:
        folder = Path(scratch)
        python = options.peer_python or install_peer(folder / "peer", "sentence-transformers") / "python"
        (folder / "texts.json").write_text(json.dumps(texts))
        (folder / "indexfeed.toml").write_text(JOB)
        batch_size = best_batch_size(python, folder)
        print(f"{len(texts):,} texts of up to {MAX_TOKENS} tokens; the peer takes {batch_size} at a time", flush=True)

        def peer():
            return without_loading(measure_program(python, "-c", PEER, folder, len(texts), batch_size))

        def ours():
            return without_loading(measure("benchmarks.embedding", "--ours", folder))

        ratios = compare({"sentence-transformers": peer, "indexfeed": ours}, options.rounds)
        agreement = cosines(folder)
    print(f"cosine between the two sides' vectors: mean {agreement.mean():.4f}, least {agreement.min():.4f}")
    require(agreement.min() > 0.95, "the two sides' vectors differ")
    conclude("Embedding: {} as fast as sentence-transformers", ratios, at_least=2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--ours"]:
        embed_ours(Path(sys.argv[2]))
    else:
        main()
