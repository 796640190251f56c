-- Times are microseconds since the Unix epoch. Every BLOB is sealed: see cipher.rs.

-- The keys that sealed something here, so that a wrong one is noticed at start.
CREATE TABLE keys (
    id TEXT PRIMARY KEY
);

-- The servers that are using the store, each with the key that it seals with.
CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    key_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE operations (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    caller TEXT NOT NULL,
    -- What a caller must be allowed in order to see it. The store does not read it.
    scope TEXT NOT NULL,
    request_id TEXT,
    request_digest BLOB NOT NULL,
    state TEXT NOT NULL,
    -- Raised by each new owner. A write that names an older epoch is refused.
    epoch BIGINT NOT NULL,
    owner TEXT NOT NULL,
    -- Tells a write that is tried again, because its answer was lost, from a new one.
    last_write TEXT NOT NULL DEFAULT '',
    last_sequence BIGINT NOT NULL,
    outstanding BLOB,
    -- Who asked it to stop: 'caller', or 'takeover' for a forced operation.
    stop_request TEXT,
    created_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    progress_timeout BIGINT,
    ended_at BIGINT,
    UNIQUE (caller, request_id)
);

CREATE INDEX operations_by_state ON operations (state, id);
CREATE INDEX operations_by_end ON operations (ended_at);

-- Apart from operations, whose rows are rewritten with every event.
CREATE TABLE plans (
    operation_id TEXT PRIMARY KEY REFERENCES operations ON DELETE CASCADE,
    payload BLOB NOT NULL
);

CREATE TABLE events (
    operation_id TEXT NOT NULL REFERENCES operations ON DELETE CASCADE,
    sequence BIGINT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (operation_id, sequence)
);

CREATE TABLE steps (
    operation_id TEXT NOT NULL REFERENCES operations ON DELETE CASCADE,
    name TEXT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (operation_id, name)
);

-- A resource has two holders only while a forced operation waits for the one that it ends.
CREATE TABLE locks (
    operation_id TEXT NOT NULL REFERENCES operations ON DELETE CASCADE,
    resource TEXT NOT NULL,
    PRIMARY KEY (operation_id, resource)
);

-- What workflows remember beyond one operation, such as instances.
CREATE TABLE records (
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (collection, name)
);

-- Chunks belong to an upload, since the digest is known only after the last one.
CREATE TABLE artifacts (
    sha256 TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    upload_id TEXT NOT NULL UNIQUE,
    -- When it was last uploaded or asked for.
    used_at BIGINT NOT NULL
);

CREATE TABLE artifact_chunks (
    upload_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (upload_id, position)
);
