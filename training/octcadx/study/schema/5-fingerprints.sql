-- Format 5: fingerprints, which find a frame again after its pixels were altered.

-- One row for each frame that has enough texture for a fingerprint.
CREATE TABLE fingerprints (
    id INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans,
    fingerprint BLOB NOT NULL
);
CREATE INDEX fingerprints_by_scan ON fingerprints (scan);

-- Similar fingerprints share keys, so a new one is compared with only a few.
CREATE TABLE fingerprint_keys (
    key INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL REFERENCES fingerprints,
    PRIMARY KEY (key, fingerprint)
) WITHOUT ROWID;

-- A scan of format 4 has no fingerprints until its file has been read again.
ALTER TABLE scans ADD COLUMN fingerprinted INTEGER NOT NULL DEFAULT 0;
