CREATE TABLE page (id INTEGER PRIMARY KEY, heading TEXT, body TEXT, topic TEXT, changed DATETIME, readers TEXT);
INSERT INTO page VALUES
    (1, 'Travel policy', 'Take the train for trips under four hours. Book through the office.',
     'travel', '2024-03-04 09:00', 'staff'),
    (2, 'Salary policy', 'Pay bands are reviewed each January, and raises apply from March.',
     'pay', '2024-01-15 14:30', 'personnel'),
    (3, 'On-call policy', 'Engineers are on call one week in six, and take the next Monday off.',
     'operations', '2024-05-21 11:10', 'engineering'),
    (4, 'Canteen menu', 'Soup every day. Crêpes on Fridays.',
     'food', '2024-06-03 07:45', 'staff');

CREATE TABLE membership (group_name TEXT, member TEXT, member_type TEXT);
INSERT INTO membership VALUES
    ('staff', 'personnel', 'group'),
    ('staff', 'engineering', 'group'),
    ('personnel', 'recruiter', 'user'),
    ('engineering', 'engineer', 'user');
