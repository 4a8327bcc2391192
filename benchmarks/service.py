"""Times every console page at two sizes, while a sync writes and 16 clients search.

python -m benchmarks.service [--documents 1000000] [--rounds 51]
"""

import argparse
import json
import multiprocessing
import os
import random
import secrets
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path
from statistics import median

import urllib3

from benchmarks.measuring import require
from indexfeed import Job

JOB = """
[sources.articles]
type = "sql"
url = "sqlite:///articles.db"
query = "SELECT * FROM article"
id = "id"
acl = { allow_groups = "readers" }

[directories.staff]
type = "sql"
url = "sqlite:///articles.db"
query = "SELECT * FROM membership"
"""
SMALL, CLIENTS, GOAL = 10_000, 16, 3
USERS, GROUPS = 1000, 200
WORDS = [f"w{number}x" for number in range(50_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
TOKEN = secrets.token_urlsafe(32)
PAGES = {
    "overview": "/",
    "runs": "/runs",
    "a run": "/runs/2",
    "failures": "/failures",
    "their list": "/failures/articles",
    "held deletes": "/held",
    "their review": "/held/articles",
    "the plan": "/plan",
    "search, a rare word": f"/search?q={WORDS[2000]}&as=user1",
    "search, the commonest word": f"/search?q={WORDS[0]}&as=user1",
    "search, all, untrimmed": "/search?q=*",
    "a document": "/document?source=articles&id=7&as=user1",
    "exposure": "/exposure",
    "exposure of a word": f"/exposure?q={WORDS[0]}",
    "forgetting a document": "/forget?source=articles&id=7",
    "settings": "/settings",
    "a source's form": "/settings/form?place=sources.articles",
    "the job file": "/settings/text",
    "tokens": "/tokens",
    "backup": "/backup",
}


def prepare(folder, documents):
    """One row in a thousand fails, and the deletes of the last 30% are held."""
    chance = random.Random(1)

    def row(id):
        text = chance.choices(WORDS, cum_weights=ZIPF, k=36)
        readers = "[broken" if id > documents else ",".join(f"g{n}" for n in chance.sample(range(GROUPS), 2))
        return id, " ".join(text[:6]), " ".join(text[6:]), f"author{id % 50}", readers

    (folder / "indexfeed.toml").write_text(JOB)
    job = Job.load(folder / "indexfeed.toml")
    with closing(sqlite3.connect(folder / "articles.db")) as database:
        database.execute("CREATE TABLE article (id INTEGER PRIMARY KEY, title, content, author, readers)")
        database.executemany(
            "INSERT INTO article VALUES (?, ?, ?, ?, ?)", map(row, range(1, documents * 1001 // 1000 + 1))
        )
        database.execute("CREATE TABLE membership (group_name, member)")
        pairs = [(f"g{group}", f"user{user}") for user in range(USERS) for group in chance.sample(range(GROUPS), 10)]
        database.executemany("INSERT INTO membership VALUES (?, ?)", pairs)
        database.commit()
        require(job.sync().added == documents, "the first sync did not add every document")
        database.execute("DELETE FROM article WHERE id > ? AND id <= ?", (documents * 7 // 10, documents))
        database.commit()
    report = job.sync()
    require((report.held, report.failed) == (documents * 3 // 10, documents // 1000), f"the second sync gave {report}")


@contextmanager
def serving(folder):
    command = [sys.executable, "-m", "indexfeed", "serve", "--port", "0", "--json"]
    environment = os.environ | {"INDEXFEED_ADMIN_TOKEN": TOKEN}
    with (
        (folder / "service.log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        try:
            yield json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")["url"]
        finally:
            process.terminate()


def client(token):
    return urllib3.PoolManager(headers={"Authorization": f"Bearer {token}"}, retries=False, timeout=120)


def search_until(stop, url, token, results):
    """Each client asks again as soon as it has its answer."""

    def one_client(number):
        chance, http, answers = random.Random(number), client(token), []
        while not stop.is_set():
            fields = {"q": " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=chance.randint(1, 2)))}
            fields["as"], started = f"user{chance.randrange(USERS)}", time.perf_counter()
            try:
                status = http.request("GET", f"{url}/api/v1/search", fields=fields).status
            except urllib3.exceptions.HTTPError as error:
                status = type(error).__name__
            answers.append((status, time.perf_counter() - started))
        return answers

    with ThreadPoolExecutor(CLIENTS) as threads:
        results.put([answer for some in threads.map(one_client, range(CLIENTS)) for answer in some])


def keep_syncing(http, url):
    """Returns whether a run is under way. One more always waits behind it."""
    statuses = [run["status"] for run in http.request("GET", f"{url}/api/v1/runs?limit=5").json()]
    require(set(statuses) <= {"partial", "running", "queued"}, f"the runs are {statuses}")
    for _ in range(3 - statuses.count("running") - statuses.count("queued")):
        http.request("POST", f"{url}/api/v1/runs", json={"full": True})
    return "running" in statuses


def time_pages(http, url, rounds, before=lambda: True):
    times = {name: [] for name in PAGES}
    for _ in range(rounds):
        while not before():
            time.sleep(0.05)
        for name, path in PAGES.items():
            started = time.perf_counter()
            answer = http.request("GET", url + path)
            times[name].append(time.perf_counter() - started)
            require(answer.status == 200, f"{path} answers {answer.status}")
    return {name: median(some) for name, some in times.items()}


def measure(documents, rounds):
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        prepare(Path(folder), documents)
        with serving(Path(folder)) as url:
            http, spawn = client(TOKEN), multiprocessing.get_context("spawn")
            http.request("POST", f"{url}/api/v1/plan")
            while http.request("GET", f"{url}/api/v1/plan").json()["state"] == "running":
                time.sleep(0.5)
            for query in ("", WORDS[0]):  # or the pages would only say that the report is being made
                started = time.perf_counter()
                report = http.request("GET", f"{url}/api/v1/exposure", fields={"q": query, "wait": 110})
                require(report.status == 200, f"the exposure report answers {report.status}")
                print(f"the first exposure report for {query!r} took {time.perf_counter() - started:.1f} s", flush=True)
            idle = time_pages(http, url, rounds)
            token = http.request("POST", f"{url}/api/v1/tokens", json={"name": "clients"}).json()["token"]
            stop, results = spawn.Event(), spawn.Queue()
            spawn.Process(target=search_until, args=(stop, url, token, results), daemon=True).start()
            started = time.perf_counter()
            busy = time_pages(http, url, rounds, lambda: keep_syncing(http, url))
            stop.set()
            answers, seconds = results.get(), time.perf_counter() - started
            runs = http.request("GET", f"{url}/api/v1/runs").json()
    written = sum(
        run["updated"] + sum(one["landed"].get("updated", 0) for one in run["progress"].values()) for run in runs
    )
    require(written, "no sync wrote anything meanwhile")
    errors = Counter(status for status, _ in answers if status != 200)
    print(
        f"{documents:,} documents: in {seconds:.0f} s, syncs wrote {written:,} documents, and {len(answers):,} searches"
        f" took {median(took for _, took in answers) * 1000:.0f} ms as a median; errors: {dict(errors) or 'none'}",
        flush=True,
    )
    return idle, busy, errors


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=51)
    options = parser.parse_args()
    small, large = (measure(documents, options.rounds) for documents in (SMALL, options.documents))
    print(f"{'ms':28}{'under load':>26}{'idle':>26}")
    for name in PAGES:
        pairs = [(small[side][name], large[side][name]) for side in (1, 0)]
        print(f"{name:28}" + "".join(f"{a * 1000:10.0f}{b * 1000:7.0f}{b / a:7.2f} x" for a, b in pairs))
    worst = max(large[1][name] / small[1][name] for name in PAGES)
    met = worst <= GOAL and not small[2] and not large[2]
    print(f"under load the worst is {worst:.2f} x; the goal of {GOAL} x with no error is {'met' if met else 'MISSED'}")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
