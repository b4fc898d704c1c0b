-- The engine's records no longer name features: a schedule's, a route's or a repository's task is a job.

ALTER TABLE tasks ADD COLUMN cause TEXT NOT NULL DEFAULT 'a message'; -- in plain words
UPDATE tasks SET cause = CASE origin
    WHEN 'schedule' THEN 'schedule ' WHEN 'event' THEN 'route ' WHEN 'call' THEN 'route ' WHEN 'job' THEN 'job in '
    ELSE 'delegation to ' END || coalesce(source, '')
WHERE origin != 'user';

DROP VIEW turns;
CREATE VIEW turns AS
SELECT id, origin AS kind, conversation, source, cause, prompt AS text, trust, state, tries, tools_began, result, error,
    tokens, cost, created, finished FROM tasks
UNION ALL SELECT id, 'command', conversation, NULL, 'a message', typed, 'own', state, 0, 0, result, error,
    tokens, cost, created, finished FROM commands
UNION ALL SELECT id, 'undo', conversation, NULL, 'a message', '/undo ' || undone, trust, 'done', 0, 0, '', NULL,
    0, 0.0, created, created FROM undos;

-- Inside a JSON text, a quote has a backslash before it. So none of these replacements touches what people wrote.
UPDATE tasks SET details = replace(details, '"is_repo_job":', '"in_clone":');

UPDATE tasks SET details = json_object('job', json_set(
    json_remove(details -> '$.schedule', '$.id', '$.grants'),
    '$.kind', origin, '$.cause', cause, '$.key', 'schedule/' || (details ->> '$.schedule.id'),
    '$.rights', details -> '$.schedule.grants',
    '$.prompt_may_change', json(iif(
        EXISTS (SELECT 1 FROM schedules WHERE schedules.id = details ->> '$.schedule.id' AND setup IS NULL),
        'false', 'true'))))
WHERE origin = 'schedule' AND json_valid(details);

UPDATE tasks SET details = json_object('job', json_set(
    json_remove(details -> '$.event', '$.route'), '$.kind', origin, '$.name', source, '$.cause', cause,
    '$.quote', iif(instr(prompt, '</event>' || char(10)), substr(prompt, instr(prompt, '</event>') + 9, 1000), NULL)))
WHERE origin = 'event' AND json_valid(details);

UPDATE tasks SET details = json_object('job', json_object(
    'kind', origin, 'name', source, 'cause', cause, 'asked_in', details ->> '$.repo_job.asked_in',
    'overrides', json_object('agent', source, 'fresh_session', json('true'), 'in_clone', json('true'))))
WHERE origin = 'job' AND json_valid(details);

UPDATE tasks SET details = json_set(json_remove(details, '$.call.route'), '$.call.name', source, '$.call.cause', cause)
WHERE origin = 'call' AND json_valid(details);

UPDATE tasks SET lane = '"clones"' WHERE lane = '"repo_jobs"';

UPDATE messages SET cause = json_object('job', 'schedule/' || (cause ->> 'schedule')) WHERE cause GLOB '{"schedule":*';
UPDATE messages SET cause = json_object('bulk', cause ->> 'route') WHERE cause GLOB '{"route":*';

UPDATE OR REPLACE grants SET grant = json_object(
    'person', grant -> 'person', 'agent', grant -> 'agent',
    'job', json(iif(grant ->> '$.schedule.id' IS NULL, 'null',
        json_object('key', 'schedule/' || (grant ->> '$.schedule.id'), 'prompt', grant -> '$.schedule.prompt'))),
    'need', grant -> 'need');

-- The author says through which member's eyes a turn in a group is shown. Where its task is gone, a reminder tells.
UPDATE receipts SET author = (
    SELECT change -> '$.new.schedule.person' FROM journal
    WHERE turn = receipts.turn AND kind = 'schedule' AND change ->> '$.old' IS NULL
        AND change ->> '$.new.schedule.person.member' IS NOT NULL)
WHERE author IS NULL AND turn NOT IN (SELECT id FROM undos);

-- Calendars and mailboxes each have their own kind of entry.
UPDATE journal SET kind = 'calendar', change = json_set(change, '$.operation', change -> '$.operation.event')
WHERE kind = 'service' AND change -> '$.operation.event' IS NOT NULL;
UPDATE journal SET kind = 'mail', change = json_set(change, '$.operation', change -> '$.operation.mail')
WHERE kind = 'service';

UPDATE facts SET key = 'unsaved-notes/default' WHERE key = 'unsaved-notes';

-- Older buttons get today's shape: a snooze says `until`, and one for a schedule or a set-up ends in the state that it
-- was offered for, which is unknown here.
UPDATE messages SET body = replace(body, '"snooze":{"minutes":', '"snooze":{"until":') WHERE instr(body, '"snooze":{');
UPDATE messages SET body = json_set(body, '$.new.buttons', json((
    SELECT json_group_array(json((
        SELECT json_group_array(json(CASE 2
            WHEN json_array_length(button.value, '$.action.schedule')
                THEN json_insert(button.value, '$.action.schedule[#]', NULL)
            WHEN json_array_length(button.value, '$.action.setup')
                THEN json_insert(button.value, '$.action.setup[#]', NULL)
            ELSE button.value END))
        FROM json_each(line.value) AS button)))
    FROM json_each(body, '$.new.buttons') AS line)))
WHERE buttons_live AND json_valid(body) AND (instr(body, '{"schedule":[') OR instr(body, '{"setup":['));
