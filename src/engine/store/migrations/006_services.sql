-- Web addresses that the model did not compose.
CREATE TABLE known_addresses (
    conversation TEXT NOT NULL,
    address TEXT NOT NULL,
    seen INTEGER NOT NULL,
    PRIMARY KEY (conversation, address)
) WITHOUT ROWID;

-- Every mail that has been in an inbox, so that none counts as new twice.
CREATE TABLE seen_mail (
    account TEXT NOT NULL,
    key TEXT NOT NULL,
    uid INTEGER, -- NULL unless it is in the inbox
    summary TEXT -- for the event when it leaves; NULL if its arrival was no event
);
CREATE INDEX seen_mail_by_key ON seen_mail (account, key);
CREATE INDEX seen_mail_by_uid ON seen_mail (account, uid) WHERE uid IS NOT NULL;

-- Changes to calendars and mailboxes. A row is written before the server is asked.
CREATE TABLE service_changes (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    call TEXT NOT NULL, -- the same for each try of one call
    change TEXT NOT NULL,
    is_confirmed INTEGER NOT NULL,
    undone_by INTEGER
);
CREATE INDEX service_changes_by_turn ON service_changes (turn);
CREATE INDEX service_changes_by_call ON service_changes (call);
CREATE TRIGGER receipt_of_services_removed AFTER DELETE ON receipts BEGIN
    DELETE FROM service_changes WHERE turn = old.turn;
END;
