"""The format of hub.db. A released script never changes: add another to the list."""

_VERSION_1 = """
CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    revoked INTEGER NOT NULL DEFAULT 0,
    connected INTEGER NOT NULL DEFAULT 0,
    last_seen REAL,
    name TEXT NOT NULL,
    catalog TEXT,
    details BLOB NOT NULL  -- JSON: devices.Details
);
CREATE TABLE catalogs (hash TEXT PRIMARY KEY, commands BLOB NOT NULL);
CREATE TABLE invites (id TEXT PRIMARY KEY, invite BLOB NOT NULL);  -- JSON; long codes only
CREATE TABLE tokens (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    token_hash TEXT NOT NULL,
    read_only INTEGER NOT NULL,
    created_at REAL NOT NULL
);
CREATE TABLE requests (
    number INTEGER PRIMARY KEY,
    command TEXT NOT NULL,
    user TEXT NOT NULL,
    label TEXT,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    timeout_ms INTEGER,
    pipe_window INTEGER NOT NULL,
    withheld TEXT NOT NULL,  -- JSON: the names of the secret arguments
    args TEXT NOT NULL  -- JSON: the others
);
CREATE INDEX requests_by_label ON requests (label) WHERE label IS NOT NULL;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    request INTEGER NOT NULL,
    device_id TEXT NOT NULL,
    run_id TEXT,  -- the one run of the agent that may be sent the job
    state TEXT NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    started_at REAL,
    finished_at REAL,
    status TEXT,
    exit_code INTEGER,
    duration REAL,
    error TEXT,
    dropped_bytes INTEGER,
    offline INTEGER,
    log_size INTEGER NOT NULL DEFAULT 0,
    log BLOB  -- a short log; a longer one is the file output/<number / 1000>/<number>
);
CREATE INDEX jobs_by_request ON jobs (request);
CREATE INDEX open_jobs ON jobs (number) WHERE state != 'completed'
"""

MIGRATIONS = [_VERSION_1]
