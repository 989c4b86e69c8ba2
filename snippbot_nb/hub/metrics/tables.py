"""The format of metrics.db and of the Parquet files that it lists. A released script never changes: add another."""

_VERSION_1 = """
CREATE TABLE devices (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
CREATE TABLE tracked (
    device INTEGER NOT NULL,
    name TEXT NOT NULL,
    unused_after REAL NOT NULL,  -- no beat with this figure is later
    PRIMARY KEY (device, name)
) WITHOUT ROWID;
CREATE TABLE beats (  -- not sealed yet; may repeat each other, or a sealed beat
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    device INTEGER NOT NULL,
    time_ms INTEGER NOT NULL,
    figures TEXT NOT NULL  -- JSON
);
CREATE TABLE files (  -- between them they hold each sealed beat once
    name TEXT PRIMARY KEY,
    level INTEGER NOT NULL,  -- how many times its beats were merged
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    cells INTEGER NOT NULL
);
CREATE TABLE litter (name TEXT PRIMARY KEY)  -- files half written or replaced
"""

MIGRATIONS = [_VERSION_1]
