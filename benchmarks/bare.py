"""The floors: scripts that do the least that the job needs, and, but for one, keep no state.

python -m benchmarks.bare read URL
python -m benchmarks.bare load URL FOLDER
python -m benchmarks.bare load_with_state URL FOLDER
python -m benchmarks.bare bulk URL ENGINE_URL INDEX
python -m benchmarks.bare walk FOLDER
"""

import os
import sys

COMMIT_SECONDS = 30  # indexfeed's default


def batches(url):
    import psycopg  # here, so that the walk does not pay for it

    zone = "-c TimeZone=UTC"  # psycopg is quicker with it than with Etc/UTC, and indexfeed asks for it too
    with psycopg.connect(url, options=zone) as connection, connection.cursor("rows", binary=True) as cursor:
        cursor.execute("SELECT * FROM article")
        while batch := cursor.fetchmany(5000):
            yield batch


def read(url):
    for _ in batches(url):
        pass


def load(url, folder, keep=None):
    import tantivy

    schema = tantivy.SchemaBuilder()
    for name in ("id", "readers"):
        schema.add_text_field(name, stored=True, tokenizer_name="raw", index_option="basic")
    for name in ("title", "body", "author"):
        schema.add_text_field(name, stored=True, tokenizer_name="en_stem")
    schema.add_float_field("price", stored=True, fast=True)
    schema.add_date_field("changed", stored=True, fast=True)
    writer = tantivy.Index(schema.build(), folder).writer(256_000_000, 2)
    for batch in batches(url):
        for id, title, body, author, readers, price, changed in batch:
            document = tantivy.Document()
            document.add_text("id", str(id))
            document.add_text("title", title)
            document.add_text("body", body)
            document.add_text("author", author)
            for group in readers.split(","):
                document.add_text("readers", group)
            document.add_float("price", float(price))
            document.add_date("changed", changed)
            writer.add_document(document)
        if keep:
            keep(batch, writer)
    writer.commit()
    writer.wait_merging_threads()


def load_with_state(url, folder):
    """No floor, but the least that finding changes adds to one: a hash for each id, and a commit now and then."""
    import sqlite3
    import time

    from msgspec.msgpack import encode
    from xxhash import xxh3_128_hexdigest

    ledger, committed = sqlite3.connect(f"{folder}/ledger"), time.monotonic()
    ledger.executescript("PRAGMA journal_mode = WAL; CREATE TABLE item (id TEXT PRIMARY KEY, hash TEXT) WITHOUT ROWID")

    def keep(batch, writer):
        nonlocal committed
        with ledger:
            hashes = [(str(row[0]), xxh3_128_hexdigest(encode(row))) for row in batch]
            ledger.executemany("INSERT INTO item VALUES (?, ?)", hashes)
        if time.monotonic() - committed > COMMIT_SECONDS:
            writer.commit()
            committed = time.monotonic()

    load(url, folder, keep)


def bulk(url, engine_url, index):
    from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
    from contextlib import closing
    from http.client import HTTPConnection

    from msgspec import json

    def send(method, path, body=None):
        with closing(HTTPConnection(engine_url.removeprefix("http://"))) as connection:
            connection.request(method, f"/{index}{path}", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200 or json.decode(response.read()).get("errors"):
                sys.exit(f"{method} {path} failed, with status {response.status}")

    send("PUT", "", json.encode({"settings": {"number_of_shards": 1, "number_of_replicas": 0}}))
    encoder, in_flight = json.Encoder(decimal_format="number"), set()
    with ThreadPoolExecutor(2) as pool:
        for batch in batches(url):
            lines = []
            for id, title, body, author, readers, price, changed in batch:
                texts = {"title": title, "body": body, "author": author, "readers": readers.split(",")}
                lines += {"index": {"_id": str(id)}}, {**texts, "price": price, "changed": changed}
            request = encoder.encode_lines(lines)
            if len(in_flight) == 2:
                done, in_flight = wait(in_flight, return_when=FIRST_COMPLETED)
                for one in done:
                    one.result()
            in_flight.add(pool.submit(send, "POST", "/_bulk?filter_path=errors", request))
        for one in in_flight:
            one.result()
    send("POST", "/_refresh")


def walk(root):
    folders, files = [root], 0
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    entry.stat(follow_symlinks=False)
                    files += 1
    print(files)


if __name__ == "__main__":
    {one.__name__: one for one in (read, load, load_with_state, bulk, walk)}[sys.argv[1]](*sys.argv[2:])
