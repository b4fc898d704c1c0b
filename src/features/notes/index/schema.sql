-- This is a cache. After a change here, or to what is put in it, raise VERSION in mod.rs.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE, -- its real path
    stamp INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    day TEXT NOT NULL,
    -- These three are folded, for the filters.
    folder TEXT NOT NULL,
    titles TEXT NOT NULL,
    tags TEXT NOT NULL,
    is_pending INTEGER NOT NULL -- a document whose text has yet to be read
);
CREATE INDEX files_pending ON files (id) WHERE is_pending;
CREATE VIRTUAL TABLE file_words USING fts5 (labels, body, content = '', contentless_delete = 1, tokenize = 'porter ascii');

-- The id of a passage is its file's, shifted left by 20 bits, plus its number.
CREATE TABLE passages (id INTEGER PRIMARY KEY, position INTEGER NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL);
CREATE VIRTUAL TABLE passage_words USING fts5 (words, content = '', contentless_delete = 1, tokenize = 'porter ascii');

-- The names that a note links to. Which file a name means depends on the other files.
CREATE TABLE links (name TEXT NOT NULL, file INTEGER NOT NULL, PRIMARY KEY (name, file)) WITHOUT ROWID;
CREATE INDEX links_by_file ON links (file);

CREATE TABLE checkboxes (
    file INTEGER NOT NULL,
    number INTEGER NOT NULL, -- of its line, from 0
    line TEXT NOT NULL,
    text TEXT NOT NULL, -- folded
    is_open INTEGER NOT NULL,
    is_dated INTEGER NOT NULL,
    PRIMARY KEY (file, number)
) WITHOUT ROWID;
CREATE INDEX checkboxes_dated ON checkboxes (file) WHERE is_open AND is_dated;

-- The sum of all stamps, so that one number tells whether anything has changed.
CREATE TABLE total (stamps INTEGER NOT NULL);
INSERT INTO total VALUES (0);
