from pathlib import Path

import pytest

from indexfeed.clients.sql.url import parse_url


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("postgresql://feed@db.example/shop", "verify-full"),
        ("postgres:///shop?host=localhost,db.example", "verify-full"),
        ("postgresql://feed@db.example/shop?sslmode=require", "require"),
        ("postgresql://feed@127.0.0.1/shop", None),
        ("postgresql:///shop?host=/run/postgresql", None),
    ],
)
def test_tls_is_verified_off_this_machine_unless_the_url_chooses(url, mode, monkeypatch):
    monkeypatch.delenv("PGSSLMODE", raising=False)

    assert parse_url(url, Path()).query.get("sslmode") == mode


def test_remote_server_without_tls_is_refused_with_the_mend(shop, postgres):
    # hostaddr keeps the connection on our own server, under a name that is not this machine's.
    shop.source["url"] = f"postgresql://postgres@db.example:{postgres.port}/postgres?hostaddr=127.0.0.1"

    assert "TLS is verified by default" in shop.error("check", status=1)


def test_missing_driver_gets_the_command_that_installs_it(shop, monkeypatch):
    monkeypatch.setattr("indexfeed.clients.sql.drivers.find_spec", lambda name: name != "psycopg")
    shop.source["url"] = "postgresql://feed@127.0.0.1:1/shop"

    assert "pip install '.[postgres]'" in shop.error("check")
