-- One record of all changes, in place of four.
CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject BLOB NOT NULL, -- what is changed, such as a file's path
    moved_from BLOB, -- the subject before, if this moved it
    change TEXT NOT NULL,
    call TEXT, -- the same for each try of one request
    is_done INTEGER NOT NULL, -- else it is intended, and may have happened
    undone_by INTEGER
);

-- These keep their ids, by which the sync knows what its commits have covered.
INSERT INTO journal
SELECT id, turn, 'file', path, NULL,
    json_object('workspace', workspace, 'shared', json(iif(shared, 'true', 'false')),
        'old', json(iif(old_mode IS NULL, NULL, json_object(
            'mode', old_mode, 'size', old_size, 'blob', nullif(lower(hex(old_blob)), ''), 'identity', old_identity))),
        'new', json(iif(new_mode IS NULL, NULL, json_object(
            'mode', new_mode, 'size', new_size, 'blob', nullif(lower(hex(new_blob)), ''), 'identity', new_identity)))),
    NULL, 1, undone_by
FROM file_changes;

-- A file that came where just one file of its content went has been moved.
UPDATE journal SET moved_from = gone.path
FROM file_changes AS came
JOIN (SELECT turn, workspace, old_blob, path FROM file_changes WHERE new_mode IS NULL
      GROUP BY turn, workspace, old_blob HAVING count(*) = 1) AS gone
    ON (gone.turn, gone.workspace, gone.old_blob) = (came.turn, came.workspace, came.new_blob)
WHERE journal.id = came.id AND came.old_mode IS NULL AND gone.path != came.path;

INSERT INTO sqlite_sequence SELECT 'journal', 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'journal');
UPDATE sqlite_sequence SET seq = max(seq, coalesce((SELECT value ->> 'edit' FROM facts WHERE key = 'sync/committed'), 0))
WHERE name = 'journal';

-- A write of one file that a kill has cut off. What it was to become is unknown.
INSERT INTO journal
SELECT NULL, turn, 'file', open_calls.path, NULL,
    json_object('workspace', open_calls.workspace, 'shared', json('false'),
        'old', json(iif(mode IS NULL, NULL, json_object(
            'mode', mode, 'size', size, 'blob', nullif(lower(hex(blob)), ''), 'identity', identity))),
        'new', json_object('mode', 32768, 'size', 0, 'blob', NULL, 'identity', 0)),
    NULL, 0, NULL
FROM open_calls LEFT JOIN note_files USING (workspace, path)
WHERE open_calls.path != CAST('.' AS BLOB);
DELETE FROM open_calls WHERE path IS NOT NULL;
ALTER TABLE open_calls DROP COLUMN path;

INSERT INTO journal
SELECT NULL, turn, 'schedule', CAST(CAST(schedule AS TEXT) AS BLOB), NULL,
    json_object('schedule', schedule, 'old', json(old), 'new', json(new), 'line', line), NULL, 1, undone_by
FROM schedule_changes ORDER BY id;

-- An undo has the subject of what it takes back.
WITH RECURSIVE firsts (id, call) AS (
    SELECT id, call FROM service_changes
    WHERE coalesce(change ->> 'takes_back', 0) NOT IN (SELECT id FROM service_changes AS earlier WHERE earlier.id < service_changes.id)
    UNION ALL
    SELECT later.id, firsts.call FROM service_changes AS later JOIN firsts
        ON later.change ->> 'takes_back' = firsts.id AND later.id > firsts.id
)
INSERT INTO journal
SELECT NULL, turn, 'service', CAST(firsts.call AS BLOB), NULL, json_set(json_remove(change, '$.takes_back'), '$.first_call', firsts.call),
    service_changes.call, is_confirmed, undone_by
FROM service_changes JOIN firsts USING (id) ORDER BY id;

INSERT INTO journal
SELECT NULL, turn, iif(change -> 'setup' IS NULL, 'state', 'setup'),
    CAST(CAST(coalesce(change ->> '$.setup.id', change ->> '$.state.key') AS TEXT) AS BLOB), NULL,
    coalesce(change -> 'setup', change -> 'state'), NULL, 1, undone_by
FROM stored_changes ORDER BY id;

DROP TRIGGER receipt_removed;
DROP TRIGGER receipt_of_schedules_removed;
DROP TRIGGER receipt_of_services_removed;
DROP TRIGGER receipt_of_stored_changes_removed;
DROP TABLE file_changes;
DROP TABLE schedule_changes;
DROP TABLE service_changes;
DROP TABLE stored_changes;

CREATE INDEX journal_by_turn ON journal (turn);
CREATE INDEX journal_by_subject ON journal (subject);
CREATE INDEX journal_by_call ON journal (call) WHERE call IS NOT NULL;
CREATE INDEX journal_undone ON journal (undone_by, subject) WHERE undone_by IS NOT NULL;
CREATE INDEX journal_intended ON journal (id) WHERE NOT is_done;
CREATE INDEX journal_moves ON journal (id) WHERE moved_from IS NOT NULL;
CREATE TRIGGER receipt_removed AFTER DELETE ON receipts BEGIN
    DELETE FROM journal WHERE turn = old.turn;
END;

ALTER TABLE receipts ADD COLUMN author TEXT; -- NULL where no person is behind it, or is known to be
ALTER TABLE receipts ADD COLUMN via TEXT NOT NULL DEFAULT 'chat';
ALTER TABLE receipts ADD COLUMN cause TEXT; -- NULL where the turn's own record says it
ALTER TABLE receipts ADD COLUMN trust TEXT NOT NULL DEFAULT 'outside';
ALTER TABLE receipts ADD COLUMN hops INTEGER NOT NULL DEFAULT 0;
UPDATE receipts SET author = (SELECT person FROM tasks WHERE tasks.id = receipts.turn);

ALTER TABLE undos ADD COLUMN only TEXT; -- the one file that it takes back
ALTER TABLE undos ADD COLUMN is_finished INTEGER NOT NULL DEFAULT 1;

-- The lines of a file that an agent knows of, so that its `write` erases no others.
CREATE TABLE known_lines (
    reader TEXT NOT NULL,
    workspace TEXT NOT NULL,
    path BLOB NOT NULL,
    hashes BLOB NOT NULL,
    seen INTEGER NOT NULL,
    PRIMARY KEY (reader, workspace, path)
);

-- So that a wrong clock at the first start after the upgrade is a jump too.
INSERT INTO facts
SELECT 'timeline', json_object('last', strftime('%Y-%m-%dT%H:%M:%fZ', created / 1000.0, 'unixepoch'))
FROM messages ORDER BY id DESC LIMIT 1;
