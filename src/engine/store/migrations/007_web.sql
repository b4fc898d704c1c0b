-- One-time links into the web app.
CREATE TABLE login_links (code_hash TEXT PRIMARY KEY, chat TEXT NOT NULL, expires INTEGER NOT NULL);

-- Browsers that are signed in, each as the person whose private chat this is.
CREATE TABLE logins (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token_hash TEXT NOT NULL UNIQUE,
    chat TEXT NOT NULL,
    device TEXT NOT NULL,
    used INTEGER NOT NULL
);

CREATE TABLE conversation_labels (
    conversation TEXT PRIMARY KEY,
    title TEXT,
    is_pinned INTEGER NOT NULL,
    created INTEGER NOT NULL
) WITHOUT ROWID;

CREATE INDEX file_changes_by_path ON file_changes (path);

-- Earlier formats did not record the model and the person.
ALTER TABLE usage RENAME TO old_usage;
CREATE TABLE usage (
    day TEXT NOT NULL,
    spender TEXT NOT NULL,
    model TEXT,
    person TEXT,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL
);
INSERT INTO usage SELECT day, spender, NULL, NULL, tokens, cost FROM old_usage;
DROP TABLE old_usage;
CREATE UNIQUE INDEX usage_by_day ON usage (day, spender, coalesce(model, ''), coalesce(person, ''));
