"""Times how soon a change in PostgreSQL or in a folder can be found, beside PGSync's daemon.

python -m benchmarks.live [--rows 200000] [--edits 40] [--only opensearch local files]
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import psycopg
import tomlkit

from benchmarks.measuring import cpu_seconds_so_far, install_peer, judge, require
from benchmarks.opensearch import PEER, pgsync_command, redis
from benchmarks.rows import JOB, fill
from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile
from indexfeed.model.access.reader import Reader
from indexfeed.query.live import live_statuses
from indexfeed.query.search import search
from tests.servers.opensearch import OpenSearch, find_opensearch
from tests.servers.postgres import Postgres, find_programs

POLL_SECONDS = 0.01
PROBES = 2000
"""Rows beside the others, which are outside the large update and so never locked by it."""
RATE, STREAM_SECONDS = 500, 40
chance = random.Random(2)


class InOpenSearch:
    """Asks the engine as an application would. It never refreshes the index."""

    def __init__(self, engine, index):
        self.engine, self.path = engine, f"/{index}/_search"

    def count(self, word):
        body = {"query": {"match": {"title": word}}, "size": 0, "track_total_hits": True}
        return self.engine.ok("POST", self.path, body)["hits"]["total"]["value"]

    def open_to_probe(self, ids):
        wanted = [{"ids": {"values": list(map(str, ids))}}, {"term": {"indexfeed_allow": "group:probe"}}]
        body = {"query": {"bool": {"filter": wanted}}, "size": len(ids), "_source": False}
        return {int(hit["_id"]) for hit in self.engine.ok("POST", self.path, body)["hits"]["hits"]}


class InLocal:
    def __init__(self, components):
        self.components = components

    def count(self, word):
        return search(self.components, word, None, 0).total

    def open_to_probe(self, ids):
        reader = Reader("user:probe", {"group:probe": None})
        found = search(self.components, " OR ".join(f"id:{id}" for id in ids), reader, len(ids))
        return {int(hit.id) for hit in found.hits}


def new_word():
    return "zq" + "".join(chance.choices("bcdfghjklmnpqrtvwxz", k=10))


def wait_for(condition, seconds=900, pause=POLL_SECONDS):
    started = time.perf_counter()
    while not condition():
        require(time.perf_counter() - started < seconds, "a change never arrived")
        time.sleep(pause)
    return time.perf_counter() - started


def single_edits(change, finder, count):
    """The seconds from each change until it is found. The pauses are random, so that no timer is in step with them."""
    seconds = []
    for _ in range(count + 1):
        time.sleep(chance.uniform(0.3, 1.3))
        change(word := new_word())
        seconds.append(wait_for(lambda: finder.count(word)))
    return seconds[1:]


def row_editor(database, rows):
    return lambda word: database.execute("UPDATE article SET title = %s WHERE id = %s", (word, chance.randint(1, rows)))


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


@contextmanager
def follower(job):
    """Gives its process and the job's components, once the first sync has ended."""
    with running(sys.executable, "-m", "indexfeed", "sync", "--follow", "-c", job, stderr=subprocess.PIPE) as process:
        line = b""
        while not line.startswith(b"following"):
            require(line := process.stderr.readline(), "the follower has ended")
        threading.Thread(target=shutil.copyfileobj, args=(process.stderr, sys.stderr.buffer), daemon=True).start()
        with open_components(JobFile(job)) as components:
            yield process, components
            require(len(components.ledger.history.latest()) == 1, "a change was found by a pass, and not by its hint")


def idle_share(process):
    time.sleep(10)
    before = cpu_seconds_so_far(process.pid)
    time.sleep(30)
    return (cpu_seconds_so_far(process.pid) - before) / 30


def steady_stream(url, rows, finder):
    """The lag of one change in each second, while each changed row is a transaction of its own."""
    marks, ids = [], chance.sample(range(1, rows + 1), RATE * STREAM_SECONDS)

    def write():
        with psycopg.connect(url, autocommit=True) as database:
            started = time.perf_counter()
            for number, id in enumerate(ids):
                time.sleep(max(0, started + number / RATE - time.perf_counter()))
                word = new_word() if number % RATE == 0 else "streamed"
                database.execute("UPDATE article SET title = %s WHERE id = %s", (word, id))
                if word != "streamed":
                    marks.append((word, time.perf_counter()))
            require(time.perf_counter() - started < STREAM_SECONDS * 1.02, "the writer could not keep up its rate")

    (writer := threading.Thread(target=write)).start()
    lags = []
    for at in range(STREAM_SECONDS):
        wait_for(lambda: len(marks) > at)  # noqa: B023
        wait_for(lambda: finder.count(marks[at][0]), pause=0.02)  # noqa: B023
        lags.append(time.perf_counter() - marks[at][1])
    writer.join()
    wait_for(lambda: finder.count("streamed") == len(ids) - STREAM_SECONDS, 30)
    return lags


def revocations(database, finder, next_id, goes_on):
    """Takes a reader from five rows a second, whatever the index does. Returns the seconds until each was lost."""
    waiting, seconds, due = {}, [], 0
    while (is_on := goes_on(len(seconds))) or waiting:
        if is_on and time.perf_counter() >= due:
            require(finder.open_to_probe([id := next_id()]) == {id}, "a row was closed before its revocation")
            database.execute("UPDATE article SET readers = 'team1' WHERE id = %s", (id,))
            waiting[id] = time.perf_counter()
            due = waiting[id] + chance.uniform(0.1, 0.3)
        time.sleep(2 * POLL_SECONDS)
        if waiting:
            still = finder.open_to_probe(list(waiting))
            seconds += [time.perf_counter() - waiting.pop(id) for id in list(waiting) if id not in still]
    return seconds


def beside_a_large_update(url, database, rows, finder, components, outside, inside):
    """From the start of the update until all of it is found. After its commit, the rows are of its own backlog."""
    word, committed, done = new_word(), threading.Event(), threading.Event()

    def update():
        with psycopg.connect(url, autocommit=True) as other:
            other.execute("UPDATE article SET title = title || ' ' || %s WHERE id <= %s", (word, rows))
        committed.set()
        time.sleep(1)
        with open_components(components.file) as own:
            wait_for(lambda: not live_statuses(own)["sources.articles"].lag > 2, pause=2)
        done.set()

    started = time.perf_counter()
    threading.Thread(target=update, daemon=True).start()

    def goes_on(count):
        return not (done.is_set() and count % 5 == 0 and finder.count(word) == rows)

    seconds = revocations(database, finder, lambda: (inside if committed.is_set() else outside).pop(), goes_on)
    return seconds, time.perf_counter() - started


def slowest_percent(seconds):
    return quantiles(seconds, n=100, method="inclusive")[98]


def within(claim, value, goal, unit="s"):
    print(f"{claim}: {value:.3f} {unit}; the goal of {goal} is {'met' if value <= goal else 'MISSED'}", flush=True)
    return value <= goal


def follow_rows(name, postgres, engine, options, folder):
    """Returns the seconds of the single edits, and whether each goal is met."""
    url, rows = new_table(postgres, options.rows), options.rows
    target = engine.new_index() | {"id": "{id}"} if engine else {"type": "local"}
    (job := Path(tempfile.mkdtemp(dir=folder), "indexfeed.toml")).write_text(
        tomlkit.dumps({"target": target}) + JOB.format(url=url) + "live = true\n"
    )
    outside, inside = list(range(rows + 1, rows + PROBES + 1)), chance.sample(range(1, rows + 1), PROBES)
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("UPDATE article SET readers = 'team1,probe' WHERE id = ANY(%s)", (outside + inside,))
        database.execute("CREATE PUBLICATION indexfeed FOR TABLE article")
        with follower(job) as (process, components):
            finder = InOpenSearch(engine, target["index"]) if engine else InLocal(components)
            verdicts = [within(f"{name}: idle", 100 * idle_share(process), 2, "% of a core")]
            edits = single_edits(row_editor(database, rows), finder, options.edits)
            verdicts.append(within(f"{name}: an edit (slowest {max(edits):.3f}), median", median(edits), 0.25))
            lags = steady_stream(url, rows, finder)
            first, last = median(lags[: len(lags) // 4]), median(lags[-len(lags) // 4 :])
            print(f"{name}: at {RATE} rows a second, the lag is {first:.3f} s at first, and {last:.3f} s at the end")
            verdicts.append(within(f"{name}: it has grown by", last - first, 0.1))
            quiet = revocations(database, finder, outside.pop, lambda count: count < 100)
            verdicts.append(within(f"{name}: a revocation, 99th percentile", slowest_percent(quiet), 1))
            busy, seconds = beside_a_large_update(url, database, rows, finder, components, outside, inside)
            print(f"{name}: {rows:,} updated rows took {seconds:.0f} s, beside {len(busy)} revocations")
            claim = f"{name}: those (median {median(busy):.3f}, slowest {max(busy):.3f}), 99th percentile"
            verdicts.append(within(claim, slowest_percent(busy), 1))
    return edits, verdicts


def follow_files(options, folder):
    root = Path(tempfile.mkdtemp(dir=folder))
    paths = [root / "docs" / f"folder{number % 100}" / f"note{number}.txt" for number in range(options.rows // 10)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"Notes on {path.stem}")
    (job := root / "indexfeed.toml").write_text('[sources.docs]\ntype = "files"\npath = "docs"\nlive = true\n')
    with follower(job) as (process, components):
        verdicts = [within("files: idle", 100 * idle_share(process), 2, "% of a core")]
        edits = single_edits(lambda word: chance.choice(paths).write_text(word), InLocal(components), options.edits)
    return edits, [*verdicts, within(f"files: a saved file (slowest {max(edits):.3f}), median", median(edits), 0.25)]


def pgsync_edits(postgres, engine, options, folder):
    """As its docs set it up, with its defaults."""
    print(f"installing {PEER}", flush=True)
    peer, url = install_peer(Path(folder, "peer"), PEER), new_table(postgres, options.rows)
    index = engine.new_index()["index"]
    schema = [{"database": url.rpartition("/")[2], "index": index, "nodes": {"table": "article"}}]
    Path(folder, "schema.json").write_text(json.dumps(schema))
    with redis(folder) as port, psycopg.connect(url, autocommit=True) as database:
        command = pgsync_command(peer, postgres, engine, port)
        subprocess.run(command("bootstrap"), cwd=folder, check=True, capture_output=True)
        subprocess.run(command("pgsync"), cwd=folder, check=True, capture_output=True)
        with running(*command("pgsync", "--daemon"), cwd=folder):
            time.sleep(10)
            edits = single_edits(row_editor(database, options.rows), InOpenSearch(engine, index), options.edits)
        subprocess.run(command("bootstrap", "--teardown"), cwd=folder, check=True, capture_output=True)
    print(f"PGSync: an edit (slowest {max(edits):.3f}), median: {median(edits):.3f} s", flush=True)
    return edits


def new_table(postgres, rows):
    fill(url := postgres.new_database(), rows + PROBES)
    return url


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--edits", type=int, default=40)
    parser.add_argument("--only", nargs="+", default=["pgsync", "opensearch", "local", "files"])
    options = parser.parse_args()
    if not (find_programs() and shutil.which("redis-server") and find_opensearch()):
        sys.exit("this benchmark needs PostgreSQL's initdb and pg_ctl, redis-server, and OpenSearch (make servers)")
    edits, verdicts = {}, {}
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder, Postgres("wal_level=logical") as postgres:
        with ExitStack() as stack:
            if {"pgsync", "opensearch"} & set(options.only):
                engine = stack.enter_context(OpenSearch(quick=False))
            if "pgsync" in options.only:
                edits["PGSync"] = pgsync_edits(postgres, engine, options, folder)
                engine.drop_indexes()
            if "opensearch" in options.only:
                edits["OpenSearch"], verdicts["OpenSearch"] = follow_rows(
                    "OpenSearch", postgres, engine, options, folder
                )
        if "local" in options.only:
            edits["local"], verdicts["local"] = follow_rows("local", postgres, None, options, folder)
        if "files" in options.only:
            edits["files"], verdicts["files"] = follow_files(options, folder)
    if peer := edits.pop("PGSync", None):
        for name, own in edits.items():
            verdicts[name].append(judge(f"{name} is {{}} as quick as PGSync", [median(peer) / median(own)], at_least=3))
    sys.exit(0 if all(map(all, verdicts.values())) else 1)


if __name__ == "__main__":
    main()
