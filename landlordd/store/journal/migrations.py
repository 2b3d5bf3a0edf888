"""The journal's tables. A migration that has been released never changes: add the next one."""

import sqlite3

from landlordd.spec.errors import Unavailable

MIGRATIONS = [
    """
    CREATE TABLE instance (id TEXT NOT NULL);
    INSERT INTO instance VALUES (lower(hex(randomblob(8))));

    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        owner INTEGER NOT NULL,
        goal TEXT NOT NULL,
        status TEXT NOT NULL,
        reason_code TEXT,
        reason TEXT,
        created TEXT NOT NULL,
        ended TEXT
    );
    CREATE INDEX jobs_by_owner ON jobs (owner);
    CREATE INDEX jobs_unfinished ON jobs (number) WHERE ended IS NULL;

    CREATE TABLE memos (
        job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        UNIQUE (job, key)
    );
    CREATE INDEX memos_of_setups ON memos (value) WHERE key = 'setup';

    CREATE TABLE events (
        job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        type TEXT NOT NULL,
        json TEXT NOT NULL,
        UNIQUE (job, seq)
    );
    CREATE INDEX events_warnings ON events (job) WHERE type = 'warning';
    CREATE INDEX events_by_type ON events (job, type) WHERE type != 'tool_called';

    CREATE TABLE tenants (
        job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
        number INTEGER NOT NULL,
        record TEXT NOT NULL,
        UNIQUE (job, number)
    );

    CREATE TABLE entries (
        seq INTEGER PRIMARY KEY,
        job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
        tenant INTEGER NOT NULL,
        attempt INTEGER NOT NULL,
        time TEXT NOT NULL,
        kind TEXT NOT NULL,
        data TEXT NOT NULL
    );
    CREATE INDEX entries_by_job ON entries (job);
    CREATE INDEX entries_by_attempt ON entries (job, tenant, attempt);

    -- No reference to jobs: what was spent is still known after a job is removed.
    CREATE TABLE calls (
        number INTEGER PRIMARY KEY,
        job TEXT NOT NULL,
        owner INTEGER NOT NULL,
        tenant INTEGER NOT NULL,
        attempt INTEGER NOT NULL,
        model TEXT NOT NULL,
        time TEXT NOT NULL,
        confirmed INTEGER NOT NULL DEFAULT 0,
        dollars REAL NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL DEFAULT 0,
        cache_write_tokens INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX calls_by_job ON calls (job, tenant, attempt);
    CREATE INDEX calls_by_owner ON calls (owner, time, dollars);

    -- No reference to jobs either. `uid` is who acted, or null for the daemon itself; `owner` is the job's.
    CREATE TABLE audit (
        seq INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        uid INTEGER,
        action TEXT NOT NULL,
        job TEXT,
        owner INTEGER,
        details TEXT NOT NULL
    );
    CREATE INDEX audit_by_job ON audit (job);
    CREATE INDEX audit_by_viewer ON audit (coalesce(owner, uid));
    """,
    "ALTER TABLE calls ADD COLUMN is_step INTEGER NOT NULL DEFAULT 1",
    """
    CREATE TABLE batches (id TEXT NOT NULL UNIQUE, max_dollars REAL);
    ALTER TABLE jobs ADD COLUMN name TEXT;
    ALTER TABLE jobs ADD COLUMN batch TEXT;
    -- These three hold JSON.
    ALTER TABLE jobs ADD COLUMN labels TEXT;
    ALTER TABLE jobs ADD COLUMN source TEXT;
    ALTER TABLE jobs ADD COLUMN pull_request TEXT;
    CREATE INDEX jobs_by_batch ON jobs (batch, ended) WHERE batch IS NOT NULL;

    -- What a job spent still counts against its batch after the job is removed.
    ALTER TABLE calls ADD COLUMN batch TEXT;
    CREATE INDEX calls_by_batch ON calls (batch, dollars) WHERE batch IS NOT NULL;
    """,
    """
    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY,
        channel TEXT NOT NULL,
        title TEXT NOT NULL,
        body TEXT NOT NULL,
        kind TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0,
        due REAL NOT NULL
    );
    CREATE INDEX outbox_by_channel ON outbox (channel, due)
    """,
]


def migrate(connection: sqlite3.Connection) -> None:
    """Bring the tables up to date, each step whole or not at all."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise Unavailable(
            f"the state folder has format {version}, and this Landlord reads up to {len(MIGRATIONS)}: upgrade it"
        )
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
