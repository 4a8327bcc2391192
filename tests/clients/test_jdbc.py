"""The JDBC driver, against a real H2."""

import pickle
import signal
import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from indexfeed.clients.sql.drivers import driver_for
from indexfeed.clients.sql.session import BadQuery, Bound, Unreadable
from indexfeed.clients.sql.url import parse_url
from indexfeed.model.errors import SourceError
from indexfeed.model.secrecy import redact
from tests.clients.sessions import connect, select
from tests.conftest import need
from tests.servers.h2 import H2, JAR, find_h2

KEY = "123e4567-e89b-12d3-a456-426614174000"
KEYS = [
    ("BIGINT", "9223372036854775807", 2**63 - 1),
    (
        "DECIMAL(40, 10)",
        "123456789012345678901234567890.0123456789",
        Decimal("123456789012345678901234567890.0123456789"),
    ),
    ("VARCHAR", "'Zoë''s ? 🍞'", "Zoë's ? 🍞"),
    ("VARBINARY", "X'00ff80'", b"\0\xff\x80"),
    ("DATE", "'2011-12-30'", date(2011, 12, 30)),  # a day that Samoa skipped
    ("DATE", "'1500-03-01'", date(1500, 3, 1)),
    ("TIMESTAMP", "'2011-12-30 02:30:00.123456'", datetime(2011, 12, 30, 2, 30, 0, 123456)),
    (
        "TIMESTAMP WITH TIME ZONE",
        "'2024-03-31 02:30:00+05:45'",
        datetime(2024, 3, 31, 2, 30, tzinfo=timezone(timedelta(hours=5, minutes=45))),
    ),
    ("UUID", f"'{KEY}'", UUID(KEY)),
    ("BOOLEAN", "FALSE", False),
    ("DOUBLE", "0.1", 0.1),
]
OTHERS = [
    ("REAL", "0.1", 0.1),
    ("JSON", """JSON '{"n":12345678901234567890.10}'""", '{"n":12345678901234567890.10}'),
    ("INTEGER ARRAY ARRAY", "ARRAY[ARRAY[1, NULL], ARRAY[3]]", [[1, None], [3]]),
    ("DATE ARRAY", "ARRAY[DATE '2011-12-30']", [date(2011, 12, 30)]),
    ("INTERVAL YEAR TO MONTH", "INTERVAL '1-2' YEAR TO MONTH", "INTERVAL '1-2' YEAR TO MONTH"),
    ("TIME", "'23:59:01'", "23:59:01"),
    ("CLOB", "REPEAT('é', 100000)", "é" * 100_000),
    ("BLOB", "STRINGTOUTF8(REPEAT('é', 100000))", "é".encode() * 100_000),
    ("VARCHAR", "'a' || CHAR(0) || 'b'", "a\0b"),
    ("VARCHAR", "'a' || CHAR(55296) || 'b'", "a\ud800b"),
    ("VARCHAR", "'a' || CHAR(55357)", "a\ud83d"),
    ("DATE", "'12000-01-01'", Unreadable("+12000-01-01")),
    ("DECFLOAT", "'NaN'", Unreadable("NaN")),
]


@pytest.fixture
def h2(tmp_path):
    need(find_h2(), "H2, Java or the jdbc extra")
    return H2(tmp_path)


@pytest.fixture
def in_samoa(h2):
    from indexfeed.clients.sql.drivers.jvm import java

    zones = java("java.util.TimeZone")
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("Pacific/Apia"))
    yield
    zones.setDefault(before)


def fill(h2, cases):
    types, literals, values = zip(*cases, strict=True)
    h2.sql(
        f"CREATE TABLE t ({', '.join(f'c{at} {type}' for at, type in enumerate(types))});"
        f" INSERT INTO t VALUES ({', '.join(literals)}); INSERT INTO t DEFAULT VALUES"
    )
    return values


def test_values_arrive_exact_and_plain_in_any_zone(h2, in_samoa):
    values = fill(h2, KEYS + OTHERS)

    with connect(**h2.settings) as session:
        row, nulls = select(session, "SELECT * FROM t")

    assert [(type(value), value) for value in row] == [(type(value), value) for value in values]
    assert pickle.loads(pickle.dumps(row)) == row
    assert set(nulls) == {None}


def test_values_find_their_row_when_bound_again(h2, in_samoa):
    values = fill(h2, KEYS)

    with connect(**h2.settings) as session:
        found = [select(session, f"SELECT c{at} FROM t WHERE c{at} = ", Bound(v)) for at, v in enumerate(values)]

    assert found == [[(value,)] for value in values]


class BeforeJavaTime:
    """A result or statement as a driver from before JDBC 4.2 gives it."""

    def __init__(self, modern):
        self._modern = modern

    def __getattr__(self, name):
        from indexfeed.clients.sql.drivers.jvm import java

        if name in ("getObject", "setObject"):
            raise java("java.lang.AbstractMethodError")()
        return getattr(self._modern, name)


def test_old_driver_gives_and_takes_the_same_dates(h2, in_samoa):
    from indexfeed.clients.sql.drivers.jdbc_values import bind, reader

    values = fill(h2, [case for case in KEYS if case[0].startswith(("DATE", "TIME"))])

    with connect(**h2.settings) as session:
        statement = session._connection.prepareStatement("SELECT * FROM t WHERE (c0, c1, c2, c3) = (?, ?, ?, ?)")
        for at, value in enumerate(values, 1):
            bind(BeforeJavaTime(statement), at, value)
        results = statement.executeQuery()

        assert results.next()
        assert tuple(reader(BeforeJavaTime(results), at)() for at in (1, 2, 3, 4)) == values


def test_names_that_the_database_put_in_capitals_come_in_lower_case(h2):
    with connect(**h2.settings) as session:
        columns = session.run(['SELECT 1 AS id, 2 AS "Mi""xed"'], streamed=False).columns

    assert [(column.name, column.quoted) for column in columns] == [("id", '"ID"'), ('Mi"xed', '"Mi""xed"')]


@pytest.mark.parametrize("options", ["", ";ACCESS_MODE_DATA=rw"])
def test_query_that_writes_changes_nothing(h2, options):
    h2.sql("CREATE TABLE t AS SELECT 1 AS id")

    with connect(**h2.settings | {"url": h2.url + options}) as session:
        try:
            session.run(["SELECT * FROM OLD TABLE (DELETE FROM t)"], streamed=False)
        except SourceError as error:
            assert "read only" in str(error)

    with connect(**h2.settings) as session:
        assert select(session, "SELECT id FROM t") == [(1,)]


def test_reading_leaves_the_folder_as_it_was(h2, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    with connect(**h2.settings | {"url": "jdbc:h2:./shop"}, folder=tmp_path) as session:
        with pytest.raises(BadQuery, match='Table "NOWHERE" not found'):
            select(session, "SELECT * FROM nowhere")
        with pytest.raises(SourceError, match="Division by zero"):
            select(session, "SELECT 1 / (x - 1) FROM SYSTEM_RANGE(1, 2)")

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_endless_query_is_stopped_and_the_connection_goes_on(h2):
    with connect(**h2.settings, timeout=0.1) as session:
        with pytest.raises(SourceError, match="statement timeout"):
            select(session, "SELECT sum(x) FROM SYSTEM_RANGE(1, 1000000000000)")

        assert session.is_alive()


def test_wrong_path_is_an_error_and_makes_no_database(h2, tmp_path):
    with pytest.raises(SourceError, match=r"cannot connect to jdbc:h2:.*shpo.*not found"):
        connect("jdbc:h2:shpo", folder=tmp_path, jars=[JAR])

    assert list(tmp_path.glob("shpo*")) == []


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"jars": ["absent.jar"]}, ValueError, "absent.jar, and there is no such file"),
        ({"jars": [__file__]}, ValueError, "cannot be read as a jar"),
        ({"driver": "org.h2.Drivre"}, SourceError, "org.h2.Drivre is in none of the jars"),
        ({"driver": "java.lang.Object"}, SourceError, "is not a JDBC driver"),
        ({"url": "jdbc:other:x"}, SourceError, "announce no driver for such a URL; set driver"),
        ({"url": "jdbc:other:x", "driver": "org.h2.Driver"}, SourceError, "does not take such a URL"),
        ({"url": "jdbc:h2:./shop;init=DROP ALL OBJECTS"}, ValueError, "has INIT"),
        ({"url": "jdbc:derby:shop;create=true"}, ValueError, "has create=true"),
        ({"url": "sqlite:///shop.db"}, ValueError, "must begin with jdbc:"),
        ({"password": "wrong"}, SourceError, "Wrong user name or password"),
    ],
)
def test_mistake_is_named(h2, tmp_path, change, kind, words):
    with pytest.raises(kind, match=words):
        connect(**h2.settings | change, folder=tmp_path)


def test_missing_java_is_named(h2, monkeypatch):
    import jpype

    def absent():
        raise jpype.JVMNotFoundException("No JVM shared library file (libjvm.so) found.")

    monkeypatch.setattr(jpype, "getDefaultJVMPath", absent)

    with pytest.raises(ValueError, match="install it, or set JAVA_HOME"):
        connect(**h2.settings)


def test_password_in_the_url_is_used_and_kept_secret(h2):
    with connect(f"{h2.url};USER=sa;PASSWORD=h2-pass-word", jars=[JAR]) as session:
        assert select(session, "SELECT CURRENT_USER") == [("SA",)]

    assert redact("echo h2-pass-word") == "echo ***"


def test_ledger_cannot_be_kept_through_jdbc(h2, tmp_path):
    url = parse_url(h2.url, tmp_path, jars=[JAR])

    with pytest.raises(ValueError, match="a ledger needs a database with a built-in driver"):
        driver_for(url).engine(url)


def test_table_is_indexed(h2, shop):
    h2.sql("CREATE TABLE article (id INT, title VARCHAR); INSERT INTO article VALUES (1, 'Rye'), (2, 'Bagel')")
    shop.source |= h2.settings
    shop.json("sync")
    h2.sql("UPDATE article SET title = 'Brioche' WHERE id = 2")

    assert shop.json("sync")["updated"] == 1
    assert shop.hit("2")["title"] == "Brioche"


PROGRAM = """
import signal, sys, threading, time
from tests.clients.sessions import connect, select
from indexfeed.clients.sql.drivers.jvm import java

def work():
    global session
    session = connect(**{settings}).thing
    select(session, "SELECT 1")
    java("java.util.Timer")(False)  # a thread that Java would wait for

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: print("terminated", flush=True))
worker = threading.Thread(target=work)
worker.start()
worker.join()
try:
    print("ready", flush=True)
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print(select(session, "SELECT 2"))
"""


def test_java_leaves_signals_to_python_and_lets_the_process_end(h2, pytestconfig):
    command = [sys.executable, "-c", PROGRAM.format(settings=h2.settings)]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGTERM)
            assert process.stdout.readline() == "terminated\n"
            process.send_signal(signal.SIGINT)

            assert (process.communicate(timeout=60)[0], process.returncode) == ("[(2,)]\n", 0)
        finally:
            process.kill()
