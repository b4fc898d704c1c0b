-- Whose words are whose.

ALTER TABLE tasks ADD COLUMN words TEXT NOT NULL DEFAULT ''; -- what the person has typed or spoken themselves
ALTER TABLE receipts ADD COLUMN writer TEXT; -- NULL for a task, whose trust says it
ALTER TABLE known_addresses ADD COLUMN provenance TEXT NOT NULL DEFAULT '{"seen":"page"}';

-- The next three are worked out from the journal, and outlast it.

-- A hash of each address that the model has put in a file or a job.
CREATE TABLE written_addresses (hash INTEGER PRIMARY KEY);

-- Files that have got outside content, with a hash of each such line.
CREATE TABLE outside_files (
    workspace TEXT NOT NULL,
    path BLOB NOT NULL,
    hashes TEXT NOT NULL,
    PRIMARY KEY (workspace, path)
);

-- Who has written a checkbox with a time into the shared folder.
CREATE TABLE checkbox_authors (
    id INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL, -- of its text
    alarm TEXT NOT NULL,
    person TEXT NOT NULL,
    UNIQUE (hash, alarm)
);

-- Instruction files were held whole. Their approved text becomes what they are next compared with, line by line.
WITH approved (agent, name, path, links, text, is_text) AS (
    SELECT substr(facts.key, 8), file.key, NULL, NULL, file.value, 1
    FROM facts, json_each(facts.value) AS file WHERE facts.key GLOB 'memory/*'
    UNION ALL
    SELECT substr(facts.key, 15), file.key, file.value ->> 'path', file.value ->> 'links', file.value ->> 'text', 0
    FROM facts, json_each(facts.value) AS file WHERE facts.key GLOB 'memory-places/*'
), files AS (
    SELECT agent, name, json_object('path', max(path), 'links', max(links),
        'text', coalesce(max(text) FILTER (WHERE is_text), max(text))) AS file
    FROM approved GROUP BY agent, name
)
INSERT INTO facts
SELECT 'held/' || agent, json_object('before', json_group_object(name, json(file))) FROM files GROUP BY agent;

DELETE FROM facts WHERE key GLOB 'memory/*' OR key GLOB 'memory-places/*';
