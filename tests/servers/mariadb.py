"""A real MariaDB or MySQL server of our own, on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from tests.servers.engine import find_installed


def find_server():
    return shutil.which("mariadbd", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def find_mysql():
    prefix = find_installed("mysql-server", "9.6.0")
    return prefix and prefix / "bin/mysqld"


class MariaDb:
    """The superuser `root` needs no password."""

    scheme = "mariadb"
    program = staticmethod(find_server)
    _SMALL = ("--innodb-log-file-size=16M",)

    def __init__(self, *options):
        self._folder = Path(tempfile.mkdtemp(prefix=f"indexfeed-{self.scheme}-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        self._common = ["--no-defaults", f"--datadir={self._folder}/data", *self._SMALL]
        self._common.append(f"--tmpdir={self._folder}")  # a server that starts deletes the temporary tables there
        self._options = options
        self._databases = count(1)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        subprocess.run(self._setup_command(), user=self._user, cwd=self._folder, capture_output=True, check=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        import pymysql

        options = [
            f"--port={self.port}",
            "--bind-address=127.0.0.1",
            f"--socket={self._folder}/socket",
            f"--log-error={self._folder}/log",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=2",
            *self._options,
        ]
        command = [self.program(), *self._common, *options]
        self._process = subprocess.Popen(command, user=self._user, cwd=self._folder, stderr=subprocess.DEVNULL)
        while self._process.poll() is None:
            try:
                return self.connect().close()
            except pymysql.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"{self.scheme} failed: {(self._folder / 'log').read_text()}")

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def connect(self, database=None):
        import pymysql

        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=database, ssl_disabled=True)

    def url(self, database="mysql", user="root"):
        return f"{self.scheme}://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{next(self._databases)}"
        with closing(self.connect()) as connection:
            connection.query(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _setup_command(self):
        return ["mariadb-install-db", *self._common, "--auth-root-authentication-method=normal", "--skip-test-db"]


class MySql(MariaDb):
    scheme = "mysql"
    program = staticmethod(find_mysql)
    _SMALL = ("--innodb-redo-log-capacity=16M", "--innodb-doublewrite=OFF", "--innodb-flush-method=nosync")

    def __init__(self, *options):
        unlogged = [] if "--log-bin=binlog" in options else ["--skip-log-bin"]
        super().__init__("--mysqlx=OFF", "--performance-schema=OFF", *unlogged, *options)

    def _setup_command(self):
        return [self.program(), *self._common, "--initialize-insecure"]
