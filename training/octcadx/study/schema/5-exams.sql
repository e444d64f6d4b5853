-- Format 5: a patient may have several exams in a day, and file times are weak evidence.

-- SQLite cannot drop UNIQUE (patient, day), so the table is made again.
PRAGMA defer_foreign_keys = ON;
CREATE TEMP TABLE earlier_exams AS SELECT * FROM exams;
CREATE TEMP TABLE earlier_count AS SELECT seq FROM sqlite_sequence WHERE name = 'exams';
DROP TABLE exams;
CREATE TABLE exams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT,  -- the patient's key, with no foreign key because a signed exam outlives it
    name TEXT,
    day TEXT NOT NULL,  -- local, as 2027-01-31
    conclusion TEXT NOT NULL DEFAULT '',
    model INTEGER REFERENCES models,  -- fixed by signing; NULL follows the active one
    amending TEXT,  -- the reason, while an amendment is open
    one_visit INTEGER NOT NULL DEFAULT 0,  -- the newest scan that a person confirmed as of this visit
    -- The exam's worklist row, which is computed again when it is stale.
    stale INTEGER NOT NULL DEFAULT 1,
    state TEXT,
    urgency INTEGER,
    disputed INTEGER,
    line TEXT
);
INSERT INTO sqlite_sequence SELECT 'exams', seq FROM earlier_count;
INSERT INTO exams (id, patient, name, day, conclusion, model, amending)
    SELECT id, patient, name, day, conclusion, model, amending FROM earlier_exams;
DROP TABLE earlier_exams;
DROP TABLE earlier_count;
CREATE INDEX exams_by_patient ON exams (patient, day);
CREATE INDEX stale_exams ON exams (id) WHERE stale;
CREATE INDEX exams_by_urgency ON exams (urgency, day DESC, id DESC);
CREATE TRIGGER exam_changed AFTER UPDATE OF conclusion, model, amending, one_visit ON exams
    BEGIN UPDATE exams SET stale = 1 WHERE id = NEW.id; END;
-- A volume may belong to another exam of its patient, so a change affects all those exams.
CREATE TRIGGER patient_changed AFTER UPDATE OF stale ON exams WHEN NEW.stale
    BEGIN UPDATE exams SET stale = 1 WHERE patient = NEW.patient AND NOT stale; END;

-- Pairs of exams that a person confirmed as different visits, stored in both orders.
CREATE TABLE separate_visits (
    exam INTEGER NOT NULL,
    other INTEGER NOT NULL,
    last_scan INTEGER NOT NULL,  -- the newest scan at the time of the confirmation
    PRIMARY KEY (exam, other)
) WITHOUT ROWID;
CREATE TRIGGER separated AFTER INSERT ON separate_visits
    BEGIN UPDATE exams SET stale = 1 WHERE id = NEW.exam; END;

-- The last action in the history when the scan's file was first seen: an order that needs no clock.
ALTER TABLE scans ADD COLUMN arrived INTEGER NOT NULL DEFAULT 0;
-- The folder that the scan came from, in the form of locations.path.
ALTER TABLE scans ADD COLUMN folder TEXT NOT NULL DEFAULT '';
-- Whether a person gave the scan's day.
ALTER TABLE scans ADD COLUMN day_stated INTEGER NOT NULL DEFAULT 0;
-- For a scan that was read before its file was complete: the complete scan.
ALTER TABLE scans ADD COLUMN completed_by INTEGER REFERENCES scans;
UPDATE scans SET folder = coalesce((
    SELECT rtrim(rtrim(path, replace(path, '/', '')), '/') FROM locations
    WHERE scan = scans.id ORDER BY id LIMIT 1
), '');
-- Format 4 did not mark a stated day, but only a stated day can differ from the file's.
UPDATE scans SET day_stated = 1
    WHERE abs(julianday(taken) - julianday((SELECT day FROM exams WHERE id = exam))) > 2;
CREATE TRIGGER scan_dated AFTER UPDATE OF day_stated ON scans
    BEGIN UPDATE exams SET stale = 1 WHERE id = NEW.exam; END;

-- When the system last saw the file change. With 0, the file is read again, and so is copied.
ALTER TABLE arrivals ADD COLUMN changed INTEGER NOT NULL DEFAULT 0;

-- The default pattern for the older form of name took 'A12-1' and 'A12-2' for one patient.
UPDATE settings SET json = json_replace(
    json, '$.name_patterns[0]', '(?P<patient>[a-z]\d{5,})-\d+_circle_.*_C01_S\d{4}.*'
) WHERE json_extract(json, '$.name_patterns[0]') = '(?P<patient>[a-z]\d+)-\d+_circle_.*';
