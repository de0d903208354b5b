-- A generation's `number` rises with its start time, so every range of time is a range of keys.
CREATE TABLE generations (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    owner INTEGER NOT NULL,
    client TEXT NOT NULL,
    dialect TEXT NOT NULL,
    model TEXT NOT NULL,
    server TEXT,
    outcome TEXT NOT NULL,
    failure TEXT,
    finished INTEGER NOT NULL,
    out_of_tokens INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    output INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    heartbeats INTEGER NOT NULL,
    joins INTEGER NOT NULL,
    saved_ms INTEGER NOT NULL,
    saved_tokens INTEGER NOT NULL,
    twice_ms INTEGER NOT NULL,
    twice_tokens INTEGER NOT NULL,
    thrown_ms INTEGER NOT NULL,
    thrown_tokens INTEGER NOT NULL,
    silence_ms INTEGER NOT NULL,
    -- JSON: for each phase in order, [time in it, longest silence], in ms.
    phases TEXT NOT NULL
);

CREATE TABLE attempts (
    generation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    server TEXT NOT NULL,
    ms INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    failure TEXT,
    again INTEGER NOT NULL,
    PRIMARY KEY (generation, position)
) WITHOUT ROWID;

-- Failures, mends and omitted parts.
CREATE TABLE notes (
    generation INTEGER NOT NULL,
    note TEXT NOT NULL,
    kind TEXT NOT NULL,
    owner INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (generation, note, kind)
) WITHOUT ROWID;

-- Results of the assistants' own tools. `failure` and `retries` are hashes of errors.
CREATE TABLE tool_results (
    number INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    key INTEGER NOT NULL,
    tool TEXT NOT NULL,
    failure INTEGER,
    retries INTEGER,
    unchanged INTEGER,
    UNIQUE (owner, key)
);
CREATE INDEX tool_retries ON tool_results (owner, retries) WHERE retries IS NOT NULL;

CREATE TABLE hints (
    number INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    key INTEGER NOT NULL,
    hint TEXT NOT NULL,
    UNIQUE (owner, key)
);

-- Idempotency keys. `answer` is JSON, and NULL until the generation has finished well.
CREATE TABLE answers (
    number INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    request BLOB NOT NULL,
    bytes INTEGER NOT NULL,
    answer TEXT
);

-- The sum of `answers.bytes`, kept here so that no key has to add them up.
CREATE TABLE answer_bytes (total INTEGER NOT NULL);
INSERT INTO answer_bytes VALUES (0);
CREATE TRIGGER answer_added AFTER INSERT ON answers
    BEGIN UPDATE answer_bytes SET total = total + new.bytes; END;
CREATE TRIGGER answer_changed AFTER UPDATE ON answers
    BEGIN UPDATE answer_bytes SET total = total + new.bytes - old.bytes; END;
CREATE TRIGGER answer_removed AFTER DELETE ON answers
    BEGIN UPDATE answer_bytes SET total = total - old.bytes; END;
