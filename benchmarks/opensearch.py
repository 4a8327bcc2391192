"""Loads a PostgreSQL table into OpenSearch beside the bare bulk script and PGSync, and prints the ratios.

python -m benchmarks.opensearch [--rows 200000] [--rounds 3]
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from statistics import median

import tomlkit

from benchmarks.measuring import (
    cpu_seconds_so_far,
    install_peer,
    judge,
    measure,
    measure_program,
    ratios,
    require,
    sync,
    tabulate,
)
from benchmarks.rows import JOB, fill
from tests.servers.engine import free_ports
from tests.servers.opensearch import OpenSearch, find_opensearch
from tests.servers.postgres import Postgres, find_programs

PEER = "pgsync==7.3.0"


@contextmanager
def redis(folder):
    """Yields its port."""
    (port,) = free_ports(1)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                sys.exit("redis-server did not start")
            yield port
        finally:
            process.terminate()


def pgsync_command(peer, postgres, engine, redis_port):
    """A function from one of its programs, and options, to a command that runs beside `schema.json`."""
    variables = ["OPENSEARCH=true", "ELASTICSEARCH=false", "PG_USER=postgres"]
    for name, port in (("PG", postgres.port), ("ELASTICSEARCH", engine.port), ("REDIS", redis_port)):
        variables += [f"{name}_HOST=127.0.0.1", f"{name}_PORT={port}"]
    # With none of our variables, where a PG_URL would point it at other servers.
    return lambda program, *options: ["env", "-i", *variables, peer / program, "-c", "schema.json", *options]


class Sides:
    """Each side loads the table into the index that `target` names, and keeps its files in `folder`."""

    def __init__(self, rows, postgres, engine, peer, redis_port):
        self.rows, self.postgres, self.engine, self.peer, self.redis_port = rows, postgres, engine, peer, redis_port

    def run(self, side):
        target = self.engine.new_index()
        with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
            before = cpu_seconds_so_far(self.engine.process.pid)
            result = side(target, Path(folder))
            result = result._replace(server_seconds=cpu_seconds_so_far(self.engine.process.pid) - before)
        self.engine.ok("POST", f"/{target['index']}/_refresh")
        found = self.engine.ok("GET", f"/{target['index']}/_count")["count"]
        require(found == self.rows, f"{side.__name__} left {found} documents, not {self.rows}")
        self.engine.drop_indexes()  # or the next side would pay for its merges
        return result

    def bare(self, target, _):
        return measure("benchmarks.bare", "bulk", self.postgres.url(), target["url"], target["index"])

    def indexfeed(self, target, folder):
        job = folder / "indexfeed.toml"
        job.write_text(tomlkit.dumps({"target": target}) + JOB.format(url=self.postgres.url()))
        return sync(job, added=self.rows)

    def pgsync(self, target, folder):
        """It is told only where the servers are. Its bootstrap is not timed."""
        schema = [{"database": "postgres", "index": target["index"], "nodes": {"table": "article"}}]
        (folder / "schema.json").write_text(json.dumps(schema))
        command = pgsync_command(self.peer, self.postgres, self.engine, self.redis_port)

        def run(*arguments):
            return measure_program(*command(*arguments))

        with chdir(folder):
            run("bootstrap")
            result = run("pgsync")
            run("bootstrap", "--teardown")
        return result


def race(sides, rounds):
    """Each side's measurements."""
    order = [("bare bulk", sides.bare), ("indexfeed", sides.indexfeed), ("PGSync", sides.pgsync)]
    print("warming the JVM with one load by each side", flush=True)
    for _, side in order:
        sides.run(side)
    results = {name: [] for name, _ in order}
    for number in range(1, rounds + 1):
        for name, side in order:
            results[name].append(sides.run(side))
        print(f"round {number}:", ", ".join(f"{one} {results[one][-1].seconds:.1f} s" for one, _ in order), flush=True)
        order.append(order.pop(0))
    return results


def report(results):
    """Returns whether every goal is met."""
    tabulate(results)
    engine = {name: median(one.server_seconds for one in measurements) for name, measurements in results.items()}
    print("the engine's CPU time:", ", ".join(f"{seconds:.1f} s for {name}" for name, seconds in engine.items()))
    verdicts = [
        judge("indexfeed takes {} the bare script's time", ratios(results, "indexfeed", "bare bulk"), at_most=1.1),
        judge("indexfeed is {} as fast as PGSync", ratios(results, "PGSync", "indexfeed"), at_least=2),
        judge("PGSync uses {} indexfeed's CPU time", ratios(results, "PGSync", "indexfeed", "cpu_seconds"), at_least=4),
    ]
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not (find_programs() and shutil.which("redis-server") and find_opensearch()):
        sys.exit("this benchmark needs PostgreSQL's initdb and pg_ctl, redis-server, and OpenSearch (make servers)")
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        print(f"installing {PEER}", flush=True)
        peer = install_peer(Path(folder, "peer"), PEER)
        with Postgres("wal_level=logical") as postgres, OpenSearch(quick=False) as engine, redis(folder) as port:
            print(f"writing {options.rows:,} rows", flush=True)
            fill(postgres.url(), options.rows)
            results = race(Sides(options.rows, postgres, engine, peer, port), options.rounds)
    sys.exit(0 if report(results) else 1)


if __name__ == "__main__":
    main()
