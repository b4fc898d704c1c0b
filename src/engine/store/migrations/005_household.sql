CREATE TABLE members (chat TEXT PRIMARY KEY, member TEXT NOT NULL);

-- One that has been used has expired.
CREATE TABLE invitations (code_hash TEXT PRIMARY KEY, name TEXT NOT NULL, expires INTEGER NOT NULL);

UPDATE facts SET key = key || '/default' WHERE key IN ('rung-checkboxes', 'task-digest');

CREATE TABLE grants (id INTEGER PRIMARY KEY AUTOINCREMENT, grant TEXT NOT NULL UNIQUE, created INTEGER NOT NULL);

-- The private chat that gets a reminder, if it is not for the conversation that made it.
ALTER TABLE schedules ADD COLUMN recipient TEXT;

CREATE TABLE schedule_changes (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    schedule INTEGER NOT NULL,
    old TEXT, -- NULL where it was added
    new TEXT, -- NULL where it was removed
    line TEXT NOT NULL, -- for the receipt
    undone_by INTEGER
);
CREATE INDEX schedule_changes_by_turn ON schedule_changes (turn);
CREATE TRIGGER receipt_of_schedules_removed AFTER DELETE ON receipts BEGIN
    DELETE FROM schedule_changes WHERE turn = old.turn;
END;

-- Format 2 kept only the seconds of an interval. Years, months and days now keep the local time of day.
UPDATE schedules SET setup = json_set(setup, '$.every', CASE
    WHEN seconds % 31557600 = 0 THEN (seconds / 31557600) || ' years'
    WHEN seconds % 2630016 = 0 THEN (seconds / 2630016) || ' months'
    ELSE (seconds / 86400) || ' days' END)
FROM (SELECT id AS old, CAST(setup ->> 'every' AS INTEGER) AS seconds FROM schedules WHERE setup ->> 'every' GLOB '*s 0ns')
WHERE id = old AND 0 IN (seconds % 31557600, seconds % 2630016, seconds % 86400);
