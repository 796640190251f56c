-- An entry is written with the change that it tells of, and numbered once it has been committed.
CREATE TABLE feed (
    arrival INTEGER PRIMARY KEY AUTOINCREMENT,
    position BIGINT UNIQUE,
    id TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    -- As in operations. The store does not read them.
    caller TEXT NOT NULL,
    scope TEXT NOT NULL,
    payload BLOB NOT NULL
);

-- One row. Locking it is the turn to number entries.
CREATE TABLE feed_state (
    -- The feed holds the positions after floor, up to head.
    floor BIGINT NOT NULL,
    head BIGINT NOT NULL,
    -- When some replica should next look at every instance.
    survey_at BIGINT NOT NULL
);

INSERT INTO feed_state (floor, head, survey_at) VALUES (0, 0, 0);

CREATE TABLE artifact_holders (
    sha256 TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    caller TEXT NOT NULL,
    PRIMARY KEY (sha256, caller)
);
