CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    payload TEXT NOT NULL,
    hops INTEGER NOT NULL,
    outcomes TEXT, -- NULL until routed
    created INTEGER NOT NULL
);
CREATE INDEX events_unrouted ON events (id) WHERE outcomes IS NULL;

-- Ids that have been delivered, with when each was last seen.
CREATE TABLE event_keys (key TEXT PRIMARY KEY, seen INTEGER NOT NULL) WITHOUT ROWID;

-- Matches that wait: for a debounce to end, a script, a model or the disk.
CREATE TABLE route_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    route TEXT NOT NULL,
    debounce_key TEXT,
    event INTEGER NOT NULL,
    due INTEGER NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    UNIQUE (route, debounce_key)
);
CREATE INDEX route_runs_due ON route_runs (route, due, id);

-- Throttles and rate limits: how often something has happened in the window that ends at `until`.
CREATE TABLE windows (key TEXT PRIMARY KEY, until INTEGER NOT NULL, count INTEGER NOT NULL) WITHOUT ROWID;

-- What each folder source has reported. `folder` is the source's name and its path.
CREATE TABLE folder_files (folder TEXT NOT NULL, path TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (folder, path)) WITHOUT ROWID;
