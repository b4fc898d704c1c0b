-- A job that found no model waits until `not_before`, and has done so `postponed` times.
ALTER TABLE tasks ADD COLUMN not_before INTEGER;
ALTER TABLE tasks ADD COLUMN postponed INTEGER NOT NULL DEFAULT 0;

-- What each message from Telegram said, to tell a real edit, and where its file was saved.
CREATE TABLE received (
    chat INTEGER NOT NULL,
    telegram_id INTEGER NOT NULL,
    text TEXT NOT NULL,
    file TEXT,
    created INTEGER NOT NULL,
    PRIMARY KEY (chat, telegram_id)
);

CREATE INDEX outbox_by_telegram_id ON outbox (chat, telegram_id) WHERE telegram_id IS NOT NULL;

-- One value of trust takes the place of the flags.
UPDATE tasks SET options = json_set(json_remove(options, '$.untrusted', '$.outside'), '$.trust',
    CASE WHEN options ->> 'untrusted' THEN 'untrusted' WHEN options ->> 'outside' THEN 'outside' ELSE 'own' END);
UPDATE conversations SET settings = json_set(json_remove(settings, '$.marked'), '$.trust',
    iif(settings ->> 'marked', 'outside', 'own'));
UPDATE schedules SET asked = json_set(json_remove(asked, '$.outside'), '$.trust',
    iif(asked ->> 'outside', 'outside', 'own')) WHERE asked IS NOT NULL;
ALTER TABLE asides ADD COLUMN trust TEXT NOT NULL DEFAULT 'own';
UPDATE asides SET trust = 'outside' WHERE outside;
ALTER TABLE asides DROP COLUMN outside;
ALTER TABLE transcript ADD COLUMN trust TEXT NOT NULL DEFAULT 'own';
UPDATE transcript SET trust = 'outside' WHERE outside;
ALTER TABLE transcript DROP COLUMN outside;

-- So that an undo takes time in proportion to its files.
DROP INDEX changes_by_task;
CREATE INDEX changes_by_task ON changes (task, path);
CREATE INDEX changes_undone ON changes (undone_by, path) WHERE undone_by IS NOT NULL;
