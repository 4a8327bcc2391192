"""Random transactions on real databases, while the follower is killed, the database restarts and connections are cut.

After each round the index must equal a fresh load. A round without a fault must get there without a pass.

python -m proof.live [--rounds 40] [--seed 1] [--servers postgres mariadb mysql mysql-without-gtids]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg
import pymysql

from tests.live.following import View
from tests.servers.mariadb import MariaDb, MySql
from tests.servers.postgres import Postgres
from tests.servers.relay import Relay
from tests.service.served import until
from tests.shop import Shop

BINLOG = ("--log-bin=binlog", "--server-id=1", "--binlog-format=ROW")
SERVERS = {
    "postgres": lambda: Postgres("wal_level=logical"),
    "mariadb": lambda: MariaDb(*BINLOG),
    "mysql": lambda: MySql(*BINLOG, "--gtid-mode=ON", "--enforce-gtid-consistency=ON"),
    "mysql-without-gtids": lambda: MySql(*BINLOG, "--gtid-mode=OFF"),
}
FAULTS = ("none", "none", "kill", "cut", "restart", "run")
ARTICLES = 400
SCHEMA = """
CREATE TABLE article (id INTEGER PRIMARY KEY, title TEXT, content TEXT, blocked TEXT, draft INTEGER);
CREATE TABLE reader (article INTEGER, name VARCHAR(9), PRIMARY KEY (article, name));
CREATE TABLE remark (id INTEGER PRIMARY KEY, article INTEGER, content VARCHAR(40));
"""
SOURCE = {
    "live": True,
    "query": "SELECT id, title, content, blocked FROM article WHERE draft = 0",
    "children": {
        "readers": {"query": "SELECT article, name FROM reader WHERE article IN (:ids)", "parent": "article"},
        "remarks": {"query": "SELECT * FROM remark WHERE article IN (:ids)", "parent": "article", "id": "id"},
    },
    "acl": {"allow_users": "name", "deny_users": "blocked"},
}
DATABASE_ERRORS = (psycopg.Error, pymysql.Error)


def statement(chance, half):
    """Each of two writers keeps to its own half of the ids, so that neither waits for the other's locks."""
    a, b, remark = (2 * chance.randrange(ARTICLES // 2) + half for _ in range(3))
    name, word = chance.choice(["ann", "bob", "cy"]), f"word{chance.randrange(10**6)}"
    return chance.choice(
        [
            f"UPDATE article SET content = '{word}' WHERE id = {a}",
            f"UPDATE article SET blocked = '{name}', title = '{word}' WHERE id = {a}",
            f"UPDATE article SET blocked = NULL WHERE id = {a}",
            f"UPDATE article SET draft = {int(chance.random() < 0.2)} WHERE id = {a}",
            f"UPDATE article SET id = {b} WHERE id = {a}",
            f"DELETE FROM article WHERE id = {a}",
            f"INSERT INTO article VALUES ({a}, '{word}', 'new', NULL, 0)",
            f"INSERT INTO article VALUES ({b}, '{word}', 'new', NULL, 0)",
            f"INSERT INTO reader VALUES ({a}, '{name}')",
            f"DELETE FROM reader WHERE article = {a} AND name = '{name}'",
            f"UPDATE reader SET article = {b} WHERE article = {a} AND name = '{name}'",
            f"INSERT INTO remark VALUES ({remark}, {a}, '{word}')",
            f"UPDATE remark SET article = {b} WHERE id = {remark}",
            f"DELETE FROM remark WHERE id = {remark}",
        ]
    )


class Writer:
    """A connection whose transactions last for any number of steps."""

    def __init__(self, server, url, chance, half, length):
        self.chance, self.half, self.length = chance, half, length
        is_postgres = url.startswith("postgresql")
        self.connection = psycopg.connect(url) if is_postgres else server.connect(url.rpartition("/")[2])
        if not is_postgres:
            self.connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def step(self):
        cursor = self.connection.cursor()
        cursor.execute("SAVEPOINT one")
        try:
            cursor.execute(statement(self.chance, self.half))
            is_undone = self.chance.random() < 0.1
        except (psycopg.IntegrityError, pymysql.IntegrityError):
            is_undone = True
        if is_undone:
            cursor.execute("ROLLBACK TO SAVEPOINT one")
        if self.chance.random() < 1 / self.length:
            self.connection.rollback() if self.chance.random() < 0.2 else self.connection.commit()

    def close(self):
        with suppress(*DATABASE_ERRORS):
            self.connection.commit()
        with suppress(*DATABASE_ERRORS):
            self.connection.close()


class Campaign:
    def __init__(self, server, folder, seed, stack):
        self.server, self.chance = server, random.Random(seed)
        self.shop = shop = Shop(folder, server.new_database())
        rows = range(ARTICLES * 3 // 4)
        shop.sql(SCHEMA)
        shop.sql("INSERT INTO article VALUES " + ", ".join(f"({id}, 'Title', 'old', NULL, 0)" for id in rows))
        shop.sql("INSERT INTO reader VALUES " + ", ".join(f"({id}, 'ann'), ({id}, 'bob')" for id in rows))
        shop.sql("INSERT INTO remark VALUES " + ", ".join(f"({id}, {id}, 'old')" for id in rows[::3]))
        if shop.url.startswith("postgresql"):
            shop.sql("ALTER TABLE remark REPLICA IDENTITY FULL; CREATE PUBLICATION indexfeed FOR ALL TABLES")
        self.relay = stack.enter_context(Relay(server.port))
        shop.source |= SOURCE | {"url": shop.url.replace(f":{server.port}/", f":{self.relay.port}/")}
        self.view, self.log = View(shop.write()), stack.enter_context((folder / "follower.log").open("w"))
        self.start()
        stack.callback(self.kill)
        until(lambda: (folder / ".indexfeed").exists() and self.view.passes())
        self.view.settles()

    def start(self):
        command = [sys.executable, "-m", "indexfeed", "sync", "--follow", "-c", self.view.path]
        self.follower = subprocess.Popen(command, stdout=self.log, stderr=self.log)

    def kill(self):
        self.follower.kill()
        self.follower.wait()

    def write(self, steps, meanwhile=lambda: None):
        with ExitStack() as stack:
            short, long = (
                stack.enter_context(closing(Writer(self.server, self.shop.url, self.chance, half, length)))
                for half, length in ((0, 2), (1, 40))
            )
            moment = self.chance.randrange(steps)
            for step in range(steps):
                self.chance.choice([short, short, long]).step()
                time.sleep(0.002)
                if step == moment:
                    meanwhile()

    def round(self, fault):
        """Returns what went wrong, if anything did."""
        passes = self.view.passes()
        if fault == "kill":
            self.write(100, self.kill)
            self.start()
        elif fault == "cut":
            self.write(100, self.relay.cut)
        elif fault == "restart":
            with suppress(*DATABASE_ERRORS):
                self.write(100, self.server.stop)
            self.server.start()
        elif fault == "run":
            command = [sys.executable, "-m", "indexfeed", "sync", "--full", "-c", self.view.path]
            with subprocess.Popen(command, stdout=self.log, stderr=self.log) as run:
                while run.poll() is None:
                    self.write(20)
        self.write(100)
        try:
            self.view.converges()
            self.view.settles()
            self.view.converges()
        except AssertionError:
            return f"after {fault}, the index differs from a fresh load"
        if fault == "none" and self.view.passes() != passes:
            return "a pass was made without a fault"
        return None


def run_rounds(server, folder, seed, faults):
    """What went wrong."""
    with ExitStack() as stack:
        campaign = Campaign(server, folder, seed, stack)
        for number, fault in enumerate(faults, 1):
            if problem := campaign.round(fault):
                return [f"round {number}: {problem}", (folder / "follower.log").read_text()[-3000:]]
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS))
    options = parser.parse_args()
    has_failed = False
    for name in options.servers:
        faults = random.Random(options.seed).choices(FAULTS, k=options.rounds)
        with SERVERS[name]() as server, tempfile.TemporaryDirectory(prefix="indexfeed-live-") as folder:
            problems = run_rounds(server, Path(folder), options.seed, faults)
        counts = ", ".join(f"{faults.count(fault)} {fault}" for fault in dict.fromkeys(FAULTS))
        print(f"{name} ({counts}):", *(problems or ["equal to a fresh load after each round"]), flush=True)
        has_failed = has_failed or bool(problems)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
