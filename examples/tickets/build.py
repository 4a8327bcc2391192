"""Makes helpdesk.db, a small ticket system, in the current folder."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

TABLES = """
CREATE TABLE project (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE project_group (project_id INTEGER, group_name TEXT);
CREATE TABLE membership (group_name TEXT, member TEXT);
CREATE TABLE ticket (
    id INTEGER PRIMARY KEY, project_id INTEGER, subject TEXT, description TEXT, status TEXT, reporter TEXT,
    changed_at DATETIME
);
CREATE TABLE comment (id INTEGER PRIMARY KEY, ticket_id INTEGER, author TEXT, body TEXT);
CREATE TABLE attachment (
    id INTEGER PRIMARY KEY, ticket_id INTEGER, name TEXT, extension TEXT, data BLOB, uploaded_at DATETIME
);

INSERT INTO project VALUES (1, 'Office IT'), (2, 'Payroll');
INSERT INTO project_group VALUES (1, 'support'), (1, 'facilities'), (2, 'personnel');
INSERT INTO membership VALUES ('support', 'technician'), ('personnel', 'accountant');
INSERT INTO ticket VALUES
    (1, 1, 'The printer jams', 'Every second page sticks in tray two.', 'closed', 'clerk', '2025-03-03 14:10:00'),
    (2, 1, 'No network in room 12', 'Both wall sockets are dead.', 'open', 'accountant', '2025-03-04 08:45:00'),
    (3, 2, 'Overtime is missing', 'February lacks nine hours.', 'open', 'clerk', '2025-03-05 11:20:00');
INSERT INTO comment VALUES
    (1, 1, 'technician', 'The pickup roller is worn. A new one is ordered.'),
    (2, 1, 'clerk', 'It prints again, thank you.'),
    (3, 3, 'accountant', 'The hours will be paid in March.');
"""
ATTACHMENTS = [
    (1, 1, "printer.log.gz", "gz", gzip.compress(b"14:02 paper sensor tripped in tray 2\n"), "2025-03-03 14:05:00"),
    (
        2,
        3,
        "timesheet.html",
        "html",
        b"<html><body><p>Stocktaking on Saturday: 9 hours</p></body></html>",
        "2025-03-05 11:20:00",
    ),
]

Path("helpdesk.db").unlink(missing_ok=True)
with closing(sqlite3.connect("helpdesk.db")) as database, database:
    database.executescript(TABLES)
    database.executemany("INSERT INTO attachment VALUES (?, ?, ?, ?, ?, ?)", ATTACHMENTS)
