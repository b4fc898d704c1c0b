-- Tasks, queued commands and undos get a table each. All three take their ids from the counter of `tasks`.
ALTER TABLE tasks RENAME TO old_tasks;

UPDATE old_tasks SET lane = CASE
    WHEN origin = 'delegate' THEN json_object('delegate', json_object(
        'root', options ->> '$.caller.root', 'depth', json_array_length(options, '$.caller.agents')))
    WHEN origin = 'call' THEN json_object('call', source)
    WHEN lane GLOB 'beside/*' THEN json_object('beside_job', substr(lane, 8))
    ELSE json_object('conversation', lane) END;

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    lane TEXT NOT NULL,
    person TEXT NOT NULL,
    origin TEXT NOT NULL, -- the kind of origin, for queries
    source TEXT, -- the name of its schedule, route or agent, for queries
    details TEXT NOT NULL, -- the whole origin
    prompt TEXT NOT NULL,
    trust TEXT NOT NULL,
    repeats INTEGER,
    state TEXT NOT NULL DEFAULT 'queued',
    tries INTEGER NOT NULL DEFAULT 0,
    tools_began INTEGER NOT NULL DEFAULT 0,
    not_before INTEGER, -- a job that found no model waits until then
    postponed INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    error TEXT,
    tokens INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    finished INTEGER
);

-- Earlier formats did not record who asked. Everybody but a guest had the owner's tools.
WITH parts AS (
    SELECT *,
        json_object('agent', options ->> 'agent', 'model', options ->> 'model',
            'fresh_session', options -> 'fresh') AS overrides,
        json_object('network', options -> 'network', 'may_schedule', options -> 'may_schedule') AS grants
    FROM old_tasks WHERE coalesce(options ->> 'control', 'invoke') = 'invoke'
)
INSERT INTO tasks SELECT
    id, conversation, lane,
    iif(origin = 'user' AND options ->> 'trust' = 'untrusted', '"guest"', '"owner"'),
    origin, nullif(source, ''),
    CASE origin
        WHEN 'user' THEN json_object('message', json_object('images', options -> 'images',
            'is_skill', json(iif(options ->> 'control' = 'invoke', 'true', 'false')),
            'is_in_inbox', options -> 'is_retry'))
        WHEN 'schedule' THEN json_object('schedule', json_object('id', options ->> 'schedule', 'name', source,
            'overrides', json(overrides), 'grants', json(grants), 'by_hand', options -> 'by_hand',
            'heading', options ->> 'heading', 'save_to', options ->> 'save_to'))
        WHEN 'event' THEN json_object('event', json_object('route', source, 'hops', options ->> 'hops',
            'overrides', json(overrides), 'save_to', options ->> 'save_to'))
        WHEN 'call' THEN json_object('call', json_object('route', source, 'hops', options ->> 'hops',
            'model', options ->> 'model'))
        ELSE json_object('delegate', json_object('agent', source, 'root', options ->> '$.caller.root',
            'callers', json((SELECT json_group_array(coalesce(value, 'default'))
                FROM json_each(options, '$.caller.agents'))),
            'is_attended', options -> '$.caller.attended', 'grants', json(grants), 'hops', options ->> 'hops'))
    END,
    prompt, options ->> 'trust', options ->> 'repeats', state, tries, tools_began, not_before, postponed,
    result, error, tokens, cost, created, finished
FROM parts;

CREATE TABLE commands (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    lane TEXT NOT NULL,
    command TEXT NOT NULL,
    typed TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    result TEXT,
    error TEXT,
    tokens INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    created INTEGER NOT NULL,
    finished INTEGER
);
INSERT INTO commands SELECT
    id, conversation, lane, replace(options -> 'control', ':""}', ':null}'), prompt, state, result, error,
    tokens, cost, created, finished
FROM old_tasks WHERE options ->> 'control' NOT IN ('invoke', 'undo');

CREATE TABLE undos (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    undone INTEGER NOT NULL, -- the turn that it takes back
    trust TEXT NOT NULL,
    created INTEGER NOT NULL
);
INSERT INTO undos SELECT id, conversation, CAST(substr(prompt, 7) AS INTEGER), options ->> 'trust', created
FROM old_tasks WHERE options ->> 'control' = 'undo';

DELETE FROM sqlite_sequence WHERE name = 'tasks';
INSERT INTO sqlite_sequence SELECT 'tasks', coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'old_tasks';
DROP TABLE old_tasks;
CREATE INDEX tasks_open ON tasks (lane, id) WHERE finished IS NULL;
CREATE INDEX tasks_by_conversation ON tasks (conversation, id);
CREATE INDEX commands_open ON commands (lane, id) WHERE finished IS NULL;

CREATE VIEW turns AS
SELECT id, origin AS kind, conversation, source, prompt AS text, trust, state, tries, tools_began, result, error,
    tokens, cost, created, finished FROM tasks
UNION ALL SELECT id, 'command', conversation, NULL, typed, 'own', state, 0, 0, result, error,
    tokens, cost, created, finished FROM commands
UNION ALL SELECT id, 'undo', conversation, NULL, '/undo ' || undone, trust, 'done', 0, 0, '', NULL,
    0, 0.0, created, created FROM undos;

-- What waits or runs.
CREATE VIEW queue AS
SELECT id, origin AS kind, conversation, lane, state, not_before
    FROM tasks INDEXED BY tasks_open WHERE finished IS NULL
UNION ALL SELECT id, 'command', conversation, lane, state, NULL
    FROM commands INDEXED BY commands_open WHERE finished IS NULL;

-- A conversation's log: what people wrote, and what Evie sends. No id in it is a channel's own.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    is_incoming INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL,
    cause TEXT,
    buttons_live INTEGER NOT NULL,
    answer TEXT, -- to a question
    parts_sent INTEGER NOT NULL DEFAULT 0,
    refusal TEXT,
    created INTEGER NOT NULL,
    finished INTEGER -- when it was sent or refused, or first read in a terminal
);
INSERT INTO messages SELECT
    id, conversation, iif(chat = 0, 'terminal', 'telegram'), iif(chat = 0, conversation, CAST(chat AS TEXT)), 0,
    CASE
        WHEN body -> 'delete' IS NOT NULL THEN json_object('delete', CAST(body ->> '$.delete.telegram_id' AS TEXT))
        WHEN body -> 'settle' IS NOT NULL THEN json_object('close_buttons', body -> 'settle')
        ELSE body
    END,
    cause, buttons_live, NULL, parts_sent, refusal, created, finished
FROM outbox;
DELETE FROM sqlite_sequence WHERE name = 'messages';
UPDATE sqlite_sequence SET name = 'messages' WHERE name = 'outbox';

-- A button no longer holds a command as text. Each keeps its place, by which a press names it.
UPDATE messages SET body = json_set(body, '$.new.buttons', json((
    SELECT json_group_array(json((
        SELECT json_group_array(json_set(button, '$.action', json(CASE
            WHEN command GLOB '/retry *' THEN '{"retry":[' || replace(substr(command, 8), ' ', ',') || ']}'
            WHEN command GLOB '/diff *' THEN '{"diff":' || substr(command, 7) || '}'
            WHEN command IS NOT NULL THEN json_object('choose', json_object(
                substr(command, 2, instr(command, ' ') - 2), substr(command, instr(command, ' ') + 1)))
            WHEN outcome = '✅ Approved' THEN '{"answer":"approve"}'
            WHEN outcome = '❌ Denied' THEN '{"answer":"deny"}'
            WHEN outcome = '✅ Network allowed until /new' THEN '{"answer":"allow_network"}'
            WHEN outcome = 'Cancelled' THEN '{"answer":"cancel"}'
            WHEN outcome IS NOT NULL THEN json_object('answer', json_object('choice', action ->> '$.answer.value'))
            WHEN action -> 'undo' IS NOT NULL THEN json_object('undo', json_object(
                'turn', action ->> '$.undo.task', 'confirmed', action -> '$.undo.confirmed'))
            WHEN action ->> '$.approve_memory.agent' = '' THEN json_set(action, '$.approve_memory.agent', 'default')
            WHEN action ->> '$.approve_prompt.agent' = '' THEN json_set(action, '$.approve_prompt.agent', 'default')
            ELSE action
        END)))
        FROM (SELECT value AS button, value -> 'action' AS action, value ->> '$.action.command' AS command,
            value ->> '$.action.answer.outcome' AS outcome FROM json_each(line.value))
    ))) FROM json_each(messages.body, '$.new.buttons') AS line
))) WHERE json_array_length(body, '$.new.buttons') > 0;

-- The channel's id for each part of a message that it has sent.
CREATE TABLE sent_parts (message INTEGER NOT NULL, external_id TEXT NOT NULL);
-- Only the last part's id was kept. The others are taken to have the ids just before it, which is
-- wrong only where somebody wrote between two parts.
WITH RECURSIVE parts (message, id, last) AS (
    SELECT id, telegram_id - parts_sent + 1, telegram_id FROM outbox WHERE telegram_id IS NOT NULL
    UNION ALL SELECT message, id + 1, last FROM parts WHERE id < last
)
INSERT INTO sent_parts SELECT message, id FROM parts ORDER BY message, id;

-- How far each named reader has read a conversation's log. `chat` is `evie chat`.
CREATE TABLE cursors (
    conversation TEXT NOT NULL,
    reader TEXT NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (conversation, reader)
) WITHOUT ROWID;
INSERT INTO cursors SELECT conversation, 'chat', coalesce(min(id) FILTER (WHERE finished IS NULL) - 1, max(id))
FROM outbox WHERE chat = 0 GROUP BY conversation;

DROP TABLE outbox;
CREATE VIEW outbox AS SELECT * FROM messages WHERE NOT is_incoming;
CREATE INDEX messages_open ON messages (chat, id) WHERE finished IS NULL;
CREATE INDEX messages_by_conversation ON messages (conversation, id);
CREATE INDEX messages_questions ON messages (conversation) WHERE buttons_live AND cause ->> 'question' IS NOT NULL;
CREATE INDEX messages_refused ON messages (id) WHERE refusal IS NOT NULL;
CREATE INDEX sent_parts_by_message ON sent_parts (message);
CREATE INDEX sent_parts_by_external_id ON sent_parts (external_id);
CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN
    DELETE FROM sent_parts WHERE message = old.id;
END;

ALTER TABLE inbox RENAME TO old_inbox;
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    account TEXT NOT NULL, -- such as the bot that received it
    external_id TEXT NOT NULL,
    conversation TEXT,
    is_urgent INTEGER NOT NULL, -- it does not wait behind the conversation's other input
    body TEXT, -- NULL once handled; the row stays a while to catch a redelivery
    created INTEGER NOT NULL,
    UNIQUE (account, external_id)
);
INSERT INTO inbox SELECT id, bot, update_id, nullif(rtrim(lane, '!'), ''), lane GLOB '*!', body, created FROM old_inbox;
DROP TABLE old_inbox;
CREATE INDEX inbox_pending ON inbox (conversation, is_urgent, id) WHERE body IS NOT NULL;

ALTER TABLE received RENAME TO old_received;
CREATE TABLE received (
    chat TEXT NOT NULL,
    external_id TEXT NOT NULL,
    text TEXT NOT NULL,
    file TEXT,
    created INTEGER NOT NULL,
    PRIMARY KEY (chat, external_id)
);
INSERT INTO received SELECT * FROM old_received;
DROP TABLE old_received;

UPDATE facts SET value = json_quote(value) WHERE key = 'owner' OR key GLOB 'moved/*' OR key GLOB 'preview/*';

-- A schedule that was made in a chat is stored as its set-up, in the config's own keys.
ALTER TABLE schedules RENAME TO old_schedules;
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL COLLATE NOCASE,
    -- These four are NULL for the config's schedules.
    conversation TEXT,
    person TEXT,
    trust TEXT,
    setup TEXT,
    progress TEXT NOT NULL,
    UNIQUE (conversation, name)
);
INSERT INTO schedules SELECT id, name, NULL, NULL, NULL, NULL, progress FROM old_schedules WHERE asked IS NULL;
INSERT INTO schedules SELECT id, name, conversation, '"owner"', asked ->> 'trust',
    json_object('name', name, 'cron', asked ->> '$.timing.cron', 'at', asked ->> '$.timing.at',
        'every', (asked ->> '$.timing.every.secs') || 's ' || (asked ->> '$.timing.every.nanos') || 'ns',
        'timezone', asked ->> 'zone', asked ->> 'kind', json_object('literal', asked ->> 'text')),
    progress
FROM old_schedules WHERE asked IS NOT NULL;
DELETE FROM sqlite_sequence WHERE name = 'schedules';
UPDATE sqlite_sequence SET name = 'schedules' WHERE name = 'old_schedules';
DROP TABLE old_schedules;
CREATE UNIQUE INDEX schedules_of_config ON schedules (name) WHERE conversation IS NULL;

UPDATE events SET outcomes = (
    SELECT json_group_array(json_object('route', value ->> 0, 'text', value ->> 1)) FROM json_each(outcomes)
) WHERE outcomes != '[]';

ALTER TABLE asides RENAME TO pending_context;

-- The turns that have changed something, of whatever kind. The one that did so last has the highest id.
CREATE TABLE receipts (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL UNIQUE,
    conversation TEXT NOT NULL,
    changed INTEGER NOT NULL
);
INSERT INTO receipts SELECT max(id), task, conversation, created FROM changes GROUP BY task;
ALTER TABLE changes RENAME TO file_changes;
ALTER TABLE file_changes DROP COLUMN conversation;
ALTER TABLE file_changes RENAME COLUMN task TO turn;
ALTER TABLE open_calls RENAME COLUMN task TO turn;
CREATE TRIGGER receipt_removed AFTER DELETE ON receipts BEGIN
    DELETE FROM file_changes WHERE turn = old.turn;
END;

-- The default agent was stored under an empty name.
UPDATE note_files SET workspace = 'default' WHERE workspace = '';
UPDATE open_calls SET workspace = 'default' WHERE workspace = '';
UPDATE file_changes SET workspace = 'default' WHERE workspace = '';
UPDATE facts SET key = key || 'default' WHERE key IN ('memory/', 'memory-places/', 'prompt-lines/', 'folder/');
UPDATE facts SET value = json_set(value, '$.before', json((
    SELECT json_group_object(key, json_object('conversation', value ->> 0, 'lines', value -> 1))
    FROM json_each(facts.value, '$.before')
))) WHERE key GLOB 'prompt-lines/*';
