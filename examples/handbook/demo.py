"""Syncs a staff handbook, searches it as two users, changes a row and syncs again: `python demo.py FOLDER`."""

import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

EXAMPLE = Path(__file__).parent
FOLDER = Path(sys.argv[1])


def sql(script):
    with closing(sqlite3.connect(FOLDER / "handbook.db")) as database:
        database.executescript(script)


def indexfeed(comment, *arguments):
    print(f"\n# {comment}\n$ indexfeed {shlex.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "indexfeed", *arguments], cwd=FOLDER, check=True)


if (FOLDER / "handbook.db").exists():  # from an earlier demo
    shutil.rmtree(FOLDER)
FOLDER.mkdir()
shutil.copy(EXAMPLE / "indexfeed.toml", FOLDER)
sql((EXAMPLE / "handbook.sql").read_text(encoding="utf-8"))

indexfeed("Read the database into the embedded index.", "sync")
indexfeed("The recruiter is in personnel, and so in staff.", "search", "policy", "--as", "recruiter")
indexfeed("The engineer finds other pages.", "search", "policy", "--as", "engineer")
indexfeed("Why not the salary policy?", "explain", "handbook", "2", "--as", "engineer")
sql("UPDATE page SET readers = 'staff' WHERE id = 2")
indexfeed("The database now opens that page to all staff. Only this change is sent.", "sync")
indexfeed("Now the engineer finds it.", "search", "raises", "--as", "engineer")
print(f"\nTo go on: . {Path(sys.executable).parent / 'activate'} && cd {FOLDER} && indexfeed --help")
