CREATE TABLE IF NOT EXISTS kanca_inbox (
    subscription TEXT NOT NULL,
    event_id     TEXT NOT NULL,
    applied_at   BIGINT NOT NULL, -- Unix microseconds
    PRIMARY KEY (subscription, event_id)
);

CREATE INDEX IF NOT EXISTS kanca_inbox_applied_at ON kanca_inbox (applied_at);

CREATE TABLE IF NOT EXISTS kanca_versions (
    subscription TEXT NOT NULL,
    source       TEXT NOT NULL,
    object_id    TEXT NOT NULL,
    version      BIGINT,
    occurred_at  BIGINT, -- Unix microseconds
    PRIMARY KEY (subscription, source, object_id)
);
