"""The floors: scripts that do the least that the job needs, and keep no state.

python -m benchmarks.bare read URL
python -m benchmarks.bare load URL FOLDER
python -m benchmarks.bare walk FOLDER
"""

import os
import sys


def batches(url):
    import psycopg  # here, so that the walk does not pay for it

    with psycopg.connect(url) as connection, connection.cursor("rows", binary=True) as cursor:
        cursor.execute("SELECT * FROM article")
        while batch := cursor.fetchmany(5000):
            yield batch


def read(url):
    for _ in batches(url):
        pass


def load(url, folder):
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
    writer.commit()
    writer.wait_merging_threads()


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
    {"read": read, "load": load, "walk": walk}[sys.argv[1]](*sys.argv[2:])
