-- Format 3: exams and decisions on them, a watched folder, duplicates, and reader studies.

-- One visit of one patient. A scan whose patient is unknown has an exam to itself.
CREATE TABLE exams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT,  -- her key; a signed exam outlives a patient whose scans were all corrected
    name TEXT,
    day TEXT NOT NULL,  -- local, as 2027-01-31
    conclusion TEXT NOT NULL DEFAULT '',
    model INTEGER REFERENCES models,  -- fixed by signing; NULL follows the active one
    amending TEXT,  -- the reason, while an amendment is open
    -- The worklist's line, worked out again when it is stale.
    stale INTEGER NOT NULL DEFAULT 1,
    state TEXT,
    urgency INTEGER,
    disputed INTEGER,
    line TEXT,
    UNIQUE (patient, day)
);
CREATE INDEX stale_exams ON exams (id) WHERE stale;
CREATE INDEX exams_by_urgency ON exams (urgency, day DESC, id DESC);

-- When its file was written.
ALTER TABLE scans ADD COLUMN taken TEXT;
ALTER TABLE scans ADD COLUMN exam INTEGER REFERENCES exams;
CREATE INDEX scans_by_exam ON scans (exam);

-- Made from predictions and the study's vote. Model 0 stands for quality alone.
CREATE TABLE findings (
    model INTEGER NOT NULL,
    digest TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (digest, model)
);

-- Which findings someone has opened.
CREATE TABLE viewings (
    scan INTEGER NOT NULL REFERENCES scans,
    model INTEGER NOT NULL,
    PRIMARY KEY (scan, model)
) WITHOUT ROWID;

-- Append-only: the latest for a scan, or for an exam's result, is in force. NULL withdraws one.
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

-- Append-only: all that a signed report shows.
CREATE TABLE signatures (
    exam INTEGER NOT NULL REFERENCES exams,
    version INTEGER NOT NULL,
    action INTEGER NOT NULL REFERENCES history,
    json TEXT NOT NULL,
    exhibits TEXT NOT NULL,
    UNIQUE (exam, version)
);

-- Pathology of a place on the cervix, whichever scans are found to be of that place.
CREATE TABLE biopsies (
    exam INTEGER NOT NULL REFERENCES exams,
    clock INTEGER NOT NULL,  -- 0 if it is not known
    diagnosis TEXT,  -- NULL takes one back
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

-- Earlier formats knew only when a scan was imported.
UPDATE scans SET taken = (SELECT time FROM history WHERE id = added);
INSERT INTO exams (id, patient, name, day)
    SELECT min(scans.id), patient, name, date(taken, 'localtime')
    FROM scans LEFT JOIN patients ON patient = key
    WHERE frames > 1 OR NOT (SELECT json_extract(json, '$.ready_cut') FROM settings)
    GROUP BY coalesce(patient, scans.id), date(taken, 'localtime');
UPDATE scans SET exam = coalesce(
    (SELECT id FROM exams WHERE patient = scans.patient AND day = date(taken, 'localtime')),
    (SELECT id FROM exams WHERE id = scans.id)
) WHERE frames > 1 OR NOT (SELECT json_extract(json, '$.ready_cut') FROM settings);
-- What counts as readable has changed.
DELETE FROM predictions WHERE model IN (SELECT id FROM models WHERE role = 'verdict');

-- Whatever bears on an exam makes its line stale.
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

-- What each frame shows, whatever its bit depth or the file that it is in.
CREATE TABLE prints (
    print INTEGER NOT NULL,
    scan INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (print, scan)
) WITHOUT ROWID;
-- The same, with spaces between; NULL until its file has been read.
ALTER TABLE scans ADD COLUMN frame_prints TEXT;

-- Scans that have a frame in common. Each pair is here both ways round.
CREATE TABLE twins (
    scan INTEGER NOT NULL REFERENCES scans,
    other INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (scan, other)
) WITHOUT ROWID;

CREATE TABLE reader_studies (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    level TEXT NOT NULL,
    items TEXT NOT NULL  -- in their order, each with its reference as it was at the start
);

-- Append-only: a reader's last answer for an item counts, and all its times.
CREATE TABLE reader_answers (
    action INTEGER PRIMARY KEY REFERENCES history,
    reader_study INTEGER NOT NULL REFERENCES reader_studies,
    reader TEXT NOT NULL,  -- empty for an answer that settles a disagreement
    item INTEGER NOT NULL,
    answer TEXT NOT NULL,
    seconds REAL NOT NULL
);
