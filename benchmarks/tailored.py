"""No floor, but what a first sync would cost if it were written for the benchmark's one table.

It fills the local target's schema, and keeps 7 of the ledger's columns with a durable write before each batch. It makes
no documents, checks no value, knows no other column, commits the index once and recovers from nothing.

python -m benchmarks.tailored URL FOLDER
"""

import gc
import sqlite3
import sys
from functools import cache
from pathlib import Path

import tantivy
from msgspec import Raw, json, msgpack
from xxhash import xxh3_128_hexdigest

from benchmarks.bare import batches
from indexfeed.targets.local.store import create_index
from indexfeed.targets.searching.analysis import words_analyzer

BATCH_SIZE = 1000  # indexfeed's default
JOB, SOURCE = "0123456789abcdef", "articles"
LEDGER = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16000;
CREATE TABLE item (id TEXT PRIMARY KEY, number, version, source_acl, acl, content, sent_acl) WITHOUT ROWID
"""
KNOWN = "SELECT json_group_array(i.number) FROM json_each(?) j LEFT JOIN item i ON i.id = j.value"


@cache
def acl_of(readers):
    allow = sorted({sys.intern(f"group:{name}") for name in readers.split(",")})
    return allow, xxh3_128_hexdigest(json.encode(allow))


def record(ledger, rows):
    """Returns each row's id, content hash, ACL and packed form."""
    ledger.execute(KNOWN, [json.encode([str(row[0]) for row in rows]).decode()]).fetchone()
    made, items = [], []
    for row in rows:
        number, title, body, author, readers, price, changed = row
        fields = {"id": number, "author": author, "price": price, "modified": changed}
        id, acl, packed = str(number), acl_of(readers), json.encode((title, body, fields, "isnt"))
        content = xxh3_128_hexdigest(packed)
        items += id, number, xxh3_128_hexdigest(msgpack.encode(row)), acl[1], acl[1], content, acl[1]
        made.append((id, content, acl, packed))
    with ledger:
        ledger.execute("INSERT OR REPLACE INTO item VALUES " + ",".join(["(?,?,?,?,?,?,?)"] * len(rows)), items)
    return made


def write(writer, rows, made):
    for (number, title, body, author, _, price, changed), (id, content, acl, packed) in zip(rows, made, strict=True):
        document = tantivy.Document()
        document.add_text("key", JOB + id)
        document.add_text("job", JOB)
        document.add_text("source", SOURCE)
        for principal in acl[0]:
            document.add_text("allow", principal)
        document.add_bytes("record", json.encode((JOB, SOURCE, id, content, acl[1], acl[0], (), Raw(packed))))
        document.add_unsigned("sequence", number)
        document.add_text("title", title.lower())
        document.add_text("content", body.lower())
        document.add_json("words", json.encode({"0": [" " + author.lower()]}).decode())
        document.add_text("vocabulary", author.lower())
        document.add_text("t0", title)
        document.add_text("t1", author)
        document.add_float("n0", float(number))
        document.add_float("n1", float(price))
        document.add_float("n2", changed.timestamp())
        writer.add_document(document)


def load(url, folder):
    gc.disable()
    index = create_index(Path(folder))
    index.register_tokenizer("words", words_analyzer("none"))
    writer, ledger = index.writer(256_000_000, 2), sqlite3.connect(f"{folder}/ledger")
    ledger.executescript(LEDGER)
    for fetched in batches(url):
        for at in range(0, len(fetched), BATCH_SIZE):
            rows = fetched[at : at + BATCH_SIZE]
            write(writer, rows, record(ledger, rows))
    writer.commit()
    writer.wait_merging_threads()


if __name__ == "__main__":
    load(*sys.argv[1:])
