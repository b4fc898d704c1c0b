-- What has been set up from a chat. An id is never used again, because all that a set-up leaves is filed under it.
CREATE TABLE setups (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    setup TEXT -- NULL from its removal until all that is gone too
);

-- Changes to set-ups and to the shared state. They hold no secret.
CREATE TABLE stored_changes (id INTEGER PRIMARY KEY, turn INTEGER NOT NULL, change TEXT NOT NULL, undone_by INTEGER);
CREATE INDEX stored_changes_by_turn ON stored_changes (turn);
CREATE TRIGGER receipt_of_stored_changes_removed AFTER DELETE ON receipts BEGIN
    DELETE FROM stored_changes WHERE turn = old.turn;
END;

ALTER TABLE tasks ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
DROP VIEW queue;
CREATE VIEW queue AS
SELECT id, origin AS kind, conversation, lane, state, not_before, priority
FROM tasks INDEXED BY tasks_open WHERE finished IS NULL
UNION ALL
SELECT id, 'command', conversation, lane, state, NULL, 0 FROM commands INDEXED BY commands_open WHERE finished IS NULL;
