-- Format 4, the base schema. The files of each later format migrate the format before it.

CREATE TABLE settings (json TEXT NOT NULL);

-- Append-only: one row for each action. The kinds are those of ActionKind.
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);

CREATE TABLE patients (
    key TEXT PRIMARY KEY,  -- the patient's ID, normalised so that letter case does not matter
    name TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    drawn INTEGER NOT NULL,  -- the split was assigned automatically
    settled INTEGER NOT NULL  -- the split is locked, because a table or a run relies on it
);

CREATE TABLE scans (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    frames INTEGER NOT NULL,
    synthetic INTEGER NOT NULL,
    patient TEXT REFERENCES patients,
    patient_stated INTEGER NOT NULL DEFAULT 0,  -- a person gave the patient, who was not guessed from a file name
    once_test INTEGER NOT NULL DEFAULT 0,  -- the scan once belonged to a locked test patient
    clock INTEGER CHECK (clock BETWEEN 1 AND 12),
    site TEXT,
    added INTEGER NOT NULL REFERENCES history,
    taken TEXT,  -- when the scan's file was written
    exam INTEGER REFERENCES exams,
    frame_prints TEXT,  -- the frames' hashes, separated by spaces, or NULL if not yet computed
    header_patient TEXT  -- from the file's header, and kept after a correction to detect leakage
);
CREATE INDEX scans_by_patient ON scans (patient);
CREATE INDEX scans_by_exam ON scans (exam);

-- Every path at which a scan has been seen. A path inside the study's folder is relative.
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

-- The current answer for each patch.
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

-- Append-only: a frame's latest row is its current mask. NULL pixels remove the mask.
CREATE TABLE masks (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    pixels BLOB  -- an 8-bit PNG of region numbers; 0 is background
);
CREATE INDEX masks_by_frame ON masks (scan, frame);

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
    active INTEGER NOT NULL,
    role TEXT NOT NULL DEFAULT 'verdict'
);
CREATE UNIQUE INDEX one_active_model_in_a_role ON models (role) WHERE active;

-- Predictions are stored by digest, so that a changed file never shows an old result.
CREATE TABLE predictions (
    model INTEGER NOT NULL REFERENCES models,
    digest TEXT NOT NULL,
    arrays BLOB NOT NULL,
    PRIMARY KEY (model, digest)
);

-- One visit of one patient. A scan whose patient is unknown has an exam to itself.
CREATE TABLE exams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT,  -- the patient's key, with no foreign key because a signed exam outlives it
    name TEXT,
    day TEXT NOT NULL,  -- local, as 2027-01-31
    conclusion TEXT NOT NULL DEFAULT '',
    model INTEGER REFERENCES models,  -- fixed by signing; NULL follows the active one
    amending TEXT,  -- the reason, while an amendment is open
    -- The exam's worklist row, which is computed again when it is stale.
    stale INTEGER NOT NULL DEFAULT 1,
    state TEXT,
    urgency INTEGER,
    disputed INTEGER,
    line TEXT,
    UNIQUE (patient, day)
);
CREATE INDEX stale_exams ON exams (id) WHERE stale;
CREATE INDEX exams_by_urgency ON exams (urgency, day DESC, id DESC);

-- A volume's verdict, from its prediction and the voting rule. Model 0 means scan quality alone.
CREATE TABLE findings (
    model INTEGER NOT NULL,
    digest TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (digest, model)
);

-- The findings that a user has opened.
CREATE TABLE viewings (
    scan INTEGER NOT NULL REFERENCES scans,
    model INTEGER NOT NULL,
    PRIMARY KEY (scan, model)
) WITHOUT ROWID;

-- Append-only: the latest row for a scan or an exam is current. A NULL verdict withdraws it.
CREATE TABLE overrules (
    action INTEGER PRIMARY KEY REFERENCES history,
    scan INTEGER REFERENCES scans,
    exam INTEGER,
    verdict TEXT,
    reason TEXT NOT NULL,
    basis TEXT  -- for an exam's result: the volumes' verdicts that it was given on
);
CREATE INDEX overrules_by_scan ON overrules (scan);
CREATE INDEX overrules_by_exam ON overrules (exam);

-- Append-only: everything that a signed report shows.
CREATE TABLE signatures (
    exam INTEGER NOT NULL REFERENCES exams,
    version INTEGER NOT NULL,
    action INTEGER NOT NULL REFERENCES history,
    json TEXT NOT NULL,
    exhibits TEXT NOT NULL,
    UNIQUE (exam, version)
);

-- The pathology at one clock position of an exam. It applies to every scan of that position.
CREATE TABLE biopsies (
    exam INTEGER NOT NULL REFERENCES exams,
    clock INTEGER NOT NULL,  -- 0 if it is not known
    diagnosis TEXT,  -- NULL withdraws the diagnosis
    action INTEGER NOT NULL REFERENCES history,
    PRIMARY KEY (exam, clock)
);

CREATE TABLE watched (folder TEXT NOT NULL);

-- The watched folder's files, as they were when they were read.
CREATE TABLE arrivals (
    path TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    scan INTEGER NOT NULL REFERENCES scans,
    time TEXT NOT NULL
);
CREATE INDEX arrivals_by_time ON arrivals (time);
CREATE INDEX arrivals_by_scan ON arrivals (scan);

-- Any change that affects an exam marks its worklist row as stale.
CREATE TRIGGER scan_changed AFTER UPDATE OF exam, clock ON scans
    BEGIN UPDATE exams SET stale = 1 WHERE id IN (OLD.exam, NEW.exam); END;
CREATE TRIGGER exam_changed AFTER UPDATE OF conclusion, model, amending ON exams
    BEGIN UPDATE exams SET stale = 1 WHERE id = NEW.id; END;
CREATE TRIGGER found AFTER INSERT ON findings
    BEGIN UPDATE exams SET stale = 1 WHERE id = (SELECT exam FROM scans WHERE digest = NEW.digest); END;
CREATE TRIGGER viewed AFTER INSERT ON viewings
    BEGIN UPDATE exams SET stale = 1 WHERE id = (SELECT exam FROM scans WHERE id = NEW.scan); END;
CREATE TRIGGER overruled AFTER INSERT ON overrules
    BEGIN UPDATE exams SET stale = 1 WHERE id = coalesce(NEW.exam, (SELECT exam FROM scans WHERE id = NEW.scan)); END;
CREATE TRIGGER diagnosed AFTER INSERT ON pathology
    BEGIN UPDATE exams SET stale = 1 WHERE id = (SELECT exam FROM scans WHERE id = NEW.scan); END;
CREATE TRIGGER biopsied AFTER INSERT ON biopsies
    BEGIN UPDATE exams SET stale = 1 WHERE id = NEW.exam; END;
CREATE TRIGGER first_model AFTER INSERT ON models WHEN NEW.active AND NEW.role = 'verdict'
    BEGIN UPDATE exams SET stale = 1 WHERE model IS NULL; END;
CREATE TRIGGER activated AFTER UPDATE OF active ON models WHEN NEW.active AND NEW.role = 'verdict'
    BEGIN UPDATE exams SET stale = 1 WHERE model IS NULL; END;

-- A hash of each frame, which does not depend on the bit depth or the file format.
CREATE TABLE prints (
    print INTEGER NOT NULL,
    scan INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (print, scan)
) WITHOUT ROWID;

-- Pairs of scans that have a frame in common. Each pair is stored in both orders.
CREATE TABLE twins (
    scan INTEGER NOT NULL REFERENCES scans,
    other INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (scan, other)
) WITHOUT ROWID;

CREATE TABLE reader_studies (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    level TEXT NOT NULL,
    items TEXT NOT NULL  -- JSON, in reading order, each with its reference as it was at the start
);

-- Append-only: a reader's last answer for an item counts, and the seconds of all answers add up.
CREATE TABLE reader_answers (
    action INTEGER PRIMARY KEY REFERENCES history,
    reader_study INTEGER NOT NULL REFERENCES reader_studies,
    reader TEXT NOT NULL,  -- empty for the adjudicated answer to a disagreement
    item INTEGER NOT NULL,
    answer TEXT NOT NULL,
    seconds REAL NOT NULL
);
