-- Format 1. A later format is a further file here, which migrates the one before it.

CREATE TABLE settings (json TEXT NOT NULL);

-- Append-only: one row for each thing that anyone did.
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);

CREATE TABLE patients (
    key TEXT PRIMARY KEY,  -- the name, without letter case
    name TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    drawn INTEGER NOT NULL,  -- the study chose the split
    settled INTEGER NOT NULL  -- a table or a run has relied on the split
);

CREATE TABLE scans (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    frames INTEGER NOT NULL,
    synthetic INTEGER NOT NULL,
    patient TEXT REFERENCES patients,
    patient_stated INTEGER NOT NULL DEFAULT 0,  -- by a person, not guessed from a name
    once_test INTEGER NOT NULL DEFAULT 0,  -- it was taken from a settled test patient
    clock INTEGER CHECK (clock BETWEEN 1 AND 12),
    site TEXT,
    added INTEGER NOT NULL REFERENCES history
);
CREATE INDEX scans_by_patient ON scans (patient);

-- Everywhere that a scan has been seen; relative if inside the study's folder.
CREATE TABLE locations (
    id INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans,
    path TEXT NOT NULL,
    UNIQUE (scan, path)
);

CREATE TABLE pathology (
    scan INTEGER PRIMARY KEY REFERENCES scans,
    diagnosis TEXT NOT NULL,
    action INTEGER NOT NULL REFERENCES history
);

-- Append-only: every answer ever given. A NULL answer clears a label.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    y INTEGER NOT NULL,
    x INTEGER NOT NULL,
    height INTEGER NOT NULL,
    width INTEGER NOT NULL,
    answer TEXT,
    replaced INTEGER REFERENCES answers
);
CREATE INDEX answers_by_action ON answers (action);

-- The answer in force for each patch.
CREATE TABLE labels (
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    x INTEGER NOT NULL,
    width INTEGER NOT NULL,
    answer INTEGER REFERENCES answers,
    PRIMARY KEY (scan, frame, x, width)
) WITHOUT ROWID;

CREATE TABLE undo_stack (
    action INTEGER PRIMARY KEY REFERENCES history,
    author TEXT NOT NULL,
    undone INTEGER NOT NULL
);
CREATE INDEX undo_by_author ON undo_stack (author, undone);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    config TEXT NOT NULL,
    state TEXT NOT NULL,
    message TEXT NOT NULL DEFAULT ''
);

CREATE TABLE models (
    id INTEGER PRIMARY KEY REFERENCES runs,
    name TEXT NOT NULL UNIQUE,
    active INTEGER NOT NULL
);
CREATE UNIQUE INDEX one_active_model ON models (active) WHERE active;

-- By digest, so that a changed file never shows an old result.
CREATE TABLE predictions (
    model INTEGER NOT NULL REFERENCES models,
    digest TEXT NOT NULL,
    arrays BLOB NOT NULL,
    PRIMARY KEY (model, digest)
);
