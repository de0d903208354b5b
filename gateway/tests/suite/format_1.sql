-- A state database as format 1 wrote it. It is never edited: every later version must open it.
PRAGMA application_id = 1937009768;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE answer_bytes (total INTEGER NOT NULL);
INSERT INTO "answer_bytes" VALUES(581);
CREATE TABLE answers (
    number INTEGER PRIMARY KEY,
    key BLOB NOT NULL UNIQUE,
    request BLOB NOT NULL,
    bytes INTEGER NOT NULL,
    answer TEXT
);
INSERT INTO "answers" VALUES(1842243356650596127,X'F0871CE3DDFDA63EE71D944DBF3C0536B36C4EE21DA0754537ADB54ABCFF1832',X'356EDE304FAD41247E822992E6EF7F9BE045282A75531212CEBA3E124897C656',581,'{"id":"athycjcmmaqgnjcltmxd","blocks":[{"kind":"reasoning","text":"Hm.","cut":false},{"kind":"text","text":"Hi.","cut":false},{"kind":{"call":{"id":"call_athycjcmmaqgnjcltmxd_0","name":"write"}},"text":"{\"text\":\"stored\"}","cut":false}],"finish":{"reason":"calls","usage":{"input":41,"cached":0,"output":7,"reasoning":0}}}');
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
INSERT INTO "attempts" VALUES(1842243356640967731,0,'127.0.0.1:33267',8,3,NULL,0);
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
INSERT INTO "generations" VALUES(1842243356640967731,'athycjcmmaqgnjcltmxd',-2555428135040574276,'other','chat','m','127.0.0.1:33267','completed',NULL,1,0,41,0,7,1,0,0,0,0,0,0,0,0,7,'[[0,0],[0,0],[1,1],[0,0],[0,0],[7,7]]');
CREATE TABLE hints (
    number INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    key INTEGER NOT NULL,
    hint TEXT NOT NULL,
    UNIQUE (owner, key)
);
CREATE TABLE notes (
    generation INTEGER NOT NULL,
    note TEXT NOT NULL,
    kind TEXT NOT NULL,
    owner INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (generation, note, kind)
) WITHOUT ROWID;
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
CREATE TRIGGER answer_added AFTER INSERT ON answers
    BEGIN UPDATE answer_bytes SET total = total + new.bytes; END;
CREATE TRIGGER answer_changed AFTER UPDATE ON answers
    BEGIN UPDATE answer_bytes SET total = total + new.bytes - old.bytes; END;
CREATE TRIGGER answer_removed AFTER DELETE ON answers
    BEGIN UPDATE answer_bytes SET total = total - old.bytes; END;
COMMIT;
