-- Times are milliseconds since 1970, UTC. Ids that buttons and people quote are never reused.

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE conversations (conversation TEXT PRIMARY KEY, settings TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    bot TEXT NOT NULL,
    update_id INTEGER NOT NULL,
    lane TEXT NOT NULL,
    body TEXT, -- NULL once handled; the row stays a while to catch a redelivery
    created INTEGER NOT NULL,
    UNIQUE (bot, update_id)
);
CREATE INDEX inbox_pending ON inbox (lane, id) WHERE body IS NOT NULL;

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    lane TEXT NOT NULL, -- the tasks of one lane run one at a time
    origin TEXT NOT NULL,
    source TEXT NOT NULL,
    prompt TEXT NOT NULL,
    options TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    tries INTEGER NOT NULL DEFAULT 0,
    tools_began INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    error TEXT,
    tokens INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    finished INTEGER
);
CREATE INDEX tasks_open ON tasks (lane, id) WHERE finished IS NULL;
CREATE INDEX tasks_by_conversation ON tasks (conversation, id);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    chat INTEGER NOT NULL, -- 0 outside Telegram
    body TEXT NOT NULL,
    cause TEXT,
    buttons_live INTEGER NOT NULL,
    answer TEXT, -- to a question
    parts_sent INTEGER NOT NULL DEFAULT 0,
    telegram_id INTEGER, -- of the last part sent
    refusal TEXT,
    created INTEGER NOT NULL,
    finished INTEGER
);
CREATE INDEX outbox_open ON outbox (chat, id) WHERE finished IS NULL;
CREATE INDEX outbox_by_conversation ON outbox (conversation, id);
CREATE INDEX outbox_questions ON outbox (conversation) WHERE buttons_live AND cause ->> 'question' IS NOT NULL;
CREATE INDEX outbox_refused ON outbox (id) WHERE refusal IS NOT NULL;

-- What the agent is told at its next turn: what was sent, or undone, without it.
CREATE TABLE asides (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    text TEXT NOT NULL,
    outside INTEGER NOT NULL
);

CREATE TABLE transcript (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    speaker TEXT NOT NULL,
    text TEXT NOT NULL,
    outside INTEGER NOT NULL,
    created INTEGER NOT NULL
);
CREATE INDEX transcript_by_conversation ON transcript (conversation, id);
-- Trigrams, because Chinese, Japanese and Thai put no spaces between words.
CREATE VIRTUAL TABLE transcript_index USING fts5 (
    text, content = 'transcript', content_rowid = 'id', tokenize = 'trigram remove_diacritics 1'
);
CREATE TRIGGER transcript_added AFTER INSERT ON transcript BEGIN
    INSERT INTO transcript_index (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER transcript_removed AFTER DELETE ON transcript BEGIN
    INSERT INTO transcript_index (transcript_index, rowid, text) VALUES ('delete', old.id, old.text);
END;

CREATE TABLE usage (
    day TEXT NOT NULL,
    spender TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (day, spender)
) WITHOUT ROWID;

CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL, -- empty for the config's schedules
    name TEXT NOT NULL COLLATE NOCASE,
    asked TEXT, -- NULL for the config's schedules
    progress TEXT NOT NULL,
    UNIQUE (conversation, name)
);

-- The notes as last seen. `workspace` is an agent's name, or empty for the notes, so that moving
-- the directory keeps the history.
CREATE TABLE note_files (
    workspace TEXT NOT NULL,
    path BLOB NOT NULL,
    mode INTEGER NOT NULL,
    size INTEGER NOT NULL,
    blob BLOB, -- NULL where the content is not kept
    identity INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    PRIMARY KEY (workspace, path)
) WITHOUT ROWID;

-- Tool calls that may be changing notes right now.
CREATE TABLE open_calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL,
    workspace TEXT NOT NULL,
    path BLOB,
    created INTEGER NOT NULL
);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    conversation TEXT NOT NULL,
    workspace TEXT NOT NULL,
    path BLOB NOT NULL,
    old_mode INTEGER, old_size INTEGER, old_blob BLOB, old_identity INTEGER,
    new_mode INTEGER, new_size INTEGER, new_blob BLOB, new_identity INTEGER,
    shared INTEGER NOT NULL, -- somebody else may have made it
    undone_by INTEGER,
    created INTEGER NOT NULL
);
CREATE INDEX changes_by_task ON changes (task);
