PRAGMA user_version = 3;
BEGIN TRANSACTION;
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
INSERT INTO "answers" VALUES(1,2,2,0,0,0,24,32,'HSIL',NULL);
CREATE TABLE arrivals (
    path TEXT PRIMARY KEY,
    size INTEGER NOT NULL,
    modified INTEGER NOT NULL,
    scan INTEGER NOT NULL REFERENCES scans,
    time TEXT NOT NULL
);
CREATE TABLE biopsies (
    exam INTEGER NOT NULL REFERENCES exams,
    clock INTEGER NOT NULL,  -- 0 if it is not known
    diagnosis TEXT,  -- NULL takes one back
    action INTEGER NOT NULL REFERENCES history,
    PRIMARY KEY (exam, clock)
);
INSERT INTO "biopsies" VALUES(1,4,'HSIL',4);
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
INSERT INTO "exams" VALUES(1,'p1','P1','2027-01-04','a conclusion',NULL,NULL,1,NULL,NULL,NULL,NULL);
CREATE TABLE findings (
    model INTEGER NOT NULL,
    digest TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (digest, model)
);
INSERT INTO "findings" VALUES(0,'102dafe22f487914391fc9f6f08ef16cc5de965c059dc4ee2c802b1208c779c8','{"verdict":"inadequate","scored":false,"flaw":2,"unfamiliar":false,"classes":[],"worst":[0,0],"peak":null,"extent":0.0,"volumes_needed":1}');
INSERT INTO "findings" VALUES(0,'e6c258f33d8919912c6d69d35931ebd49bc1f802e076773619459109b8f6e876','{"verdict":"inadequate","scored":false,"flaw":2,"unfamiliar":false,"classes":[],"worst":[0,0],"peak":null,"extent":0.0,"volumes_needed":1}');
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,'2027-01-04T15:40:34.301+00:00','reader','import','{"files": 2}');
INSERT INTO "history" VALUES(2,'2027-01-04T15:40:34.305+00:00','reader','label','{}');
INSERT INTO "history" VALUES(3,'2027-01-04T15:40:34.350+00:00','reader','overrule','{"exam": 1, "scan": null, "model": null, "was": "incomplete", "now": "review"}');
INSERT INTO "history" VALUES(4,'2027-01-04T15:40:34.355+00:00','reader','biopsy','{"exam": 1, "clock": 4, "was": null, "now": "HSIL"}');
INSERT INTO "history" VALUES(5,'2027-01-04T15:40:34.357+00:00','reader','overrule','{"exam": 1, "scan": 1, "model": null, "was": "inadequate", "now": "low-risk"}');
INSERT INTO "history" VALUES(6,'2027-01-04T15:40:34.359+00:00','reader','overrule','{"exam": 1, "scan": 2, "model": null, "was": "inadequate", "now": "low-risk"}');
INSERT INTO "history" VALUES(7,'2027-01-04T15:40:34.361+00:00','reader','conclude','{"exam": 1, "now": "a conclusion"}');
INSERT INTO "history" VALUES(8,'2027-01-04T15:40:34.365+00:00','reader','sign','{"exam": 1, "version": 1, "signer": "reader"}');
CREATE TABLE labels (
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    x INTEGER NOT NULL,
    width INTEGER NOT NULL,
    answer INTEGER REFERENCES answers,
    PRIMARY KEY (scan, frame, x, width)
) WITHOUT ROWID;
INSERT INTO "labels" VALUES(2,0,0,32,1);
CREATE TABLE locations (
    id INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans,
    path TEXT NOT NULL,
    UNIQUE (scan, path)
);
INSERT INTO "locations" VALUES(1,1,'P1_circle_2.0x2.5_C03_S01.tiff');
INSERT INTO "locations" VALUES(2,2,'P1_circle_2.0x2.5_C04_S01.tiff');
CREATE TABLE masks (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    pixels BLOB  -- an 8-bit PNG of region numbers; 0 is background
);
CREATE TABLE models (
    id INTEGER PRIMARY KEY REFERENCES runs,
    name TEXT NOT NULL UNIQUE,
    active INTEGER NOT NULL
, role TEXT NOT NULL DEFAULT 'verdict');
CREATE TABLE overrules (
    action INTEGER PRIMARY KEY REFERENCES history,
    scan INTEGER REFERENCES scans,
    exam INTEGER,
    verdict TEXT,
    reason TEXT NOT NULL,
    basis TEXT  -- for an exam's result: the volumes' verdicts that it was given on
);
INSERT INTO "overrules" VALUES(3,NULL,1,'review','a reason','[[1, "inadequate"], [2, "inadequate"]]');
INSERT INTO "overrules" VALUES(5,1,NULL,'low-risk','seen',NULL);
INSERT INTO "overrules" VALUES(6,2,NULL,'low-risk','seen',NULL);
CREATE TABLE pathology (
    scan INTEGER PRIMARY KEY REFERENCES scans,
    diagnosis TEXT NOT NULL,
    action INTEGER NOT NULL REFERENCES history
);
CREATE TABLE patients (
    key TEXT PRIMARY KEY,  -- the name, without letter case
    name TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    drawn INTEGER NOT NULL,  -- the study chose the split
    settled INTEGER NOT NULL  -- a table or a run has relied on the split
);
INSERT INTO "patients" VALUES('p1','P1','train',1,0);
CREATE TABLE predictions (
    model INTEGER NOT NULL REFERENCES models,
    digest TEXT NOT NULL,
    arrays BLOB NOT NULL,
    PRIMARY KEY (model, digest)
);
CREATE TABLE prints (
    print INTEGER NOT NULL,
    scan INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (print, scan)
) WITHOUT ROWID;
INSERT INTO "prints" VALUES(26396555595881888,2);
INSERT INTO "prints" VALUES(27460658413485807,1);
INSERT INTO "prints" VALUES(42258771062557899,2);
INSERT INTO "prints" VALUES(58696563556272562,1);
CREATE TABLE reader_answers (
    action INTEGER PRIMARY KEY REFERENCES history,
    reader_study INTEGER NOT NULL REFERENCES reader_studies,
    reader TEXT NOT NULL,  -- empty for an answer that settles a disagreement
    item INTEGER NOT NULL,
    answer TEXT NOT NULL,
    seconds REAL NOT NULL
);
CREATE TABLE reader_studies (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    level TEXT NOT NULL,
    items TEXT NOT NULL  -- in their order, each with its reference as it was at the start
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    config TEXT NOT NULL,
    state TEXT NOT NULL,
    message TEXT NOT NULL DEFAULT ''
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
, taken TEXT, exam INTEGER REFERENCES exams, frame_prints TEXT);
INSERT INTO "scans" VALUES(1,'102dafe22f487914391fc9f6f08ef16cc5de965c059dc4ee2c802b1208c779c8',2,0,'p1',0,0,3,NULL,1,'2027-01-04T15:40:34.297+00:00',1,'58696563556272562 27460658413485807');
INSERT INTO "scans" VALUES(2,'e6c258f33d8919912c6d69d35931ebd49bc1f802e076773619459109b8f6e876',2,0,'p1',0,0,4,NULL,1,'2027-01-04T15:40:34.298+00:00',1,'42258771062557899 26396555595881888');
CREATE TABLE settings (json TEXT NOT NULL);
INSERT INTO "settings" VALUES('{"classes":["MI","EP","CY","HSIL","CC"],"high_risk":["HSIL","CC"],"ready_cut":false,"window":600,"stride":100,"threshold":0.8,"arms":4,"wrap":false,"name_patterns":["(?P<patient>[a-z]\\d+)-\\d+_circle_.*","(?P<patient>.+?)_circle_.*_C(?P<clock>\\d\\d)_S\\d+.*"]}');
CREATE TABLE signatures (
    exam INTEGER NOT NULL REFERENCES exams,
    version INTEGER NOT NULL,
    action INTEGER NOT NULL REFERENCES history,
    json TEXT NOT NULL,
    exhibits TEXT NOT NULL,
    UNIQUE (exam, version)
);
INSERT INTO "signatures" VALUES(1,1,8,'{"id":1,"patient":"P1","day":"2027-01-04","model":null,"readings":[{"scan":1,"clock":3,"taken":"2027-01-04T15:40:34.297+00:00","synthetic":false,"finding":{"verdict":"inadequate","scored":false,"flaw":2,"unfamiliar":false,"classes":[],"worst":[0,0],"peak":null,"extent":0.0,"volumes_needed":1},"overrule":{"verdict":"low-risk","reason":"seen","author":"reader","time":"2027-01-04T15:40:34.357+00:00"}},{"scan":2,"clock":4,"taken":"2027-01-04T15:40:34.298+00:00","synthetic":false,"finding":{"verdict":"inadequate","scored":false,"flaw":2,"unfamiliar":false,"classes":[],"worst":[0,0],"peak":null,"extent":0.0,"volumes_needed":1},"overrule":{"verdict":"low-risk","reason":"seen","author":"reader","time":"2027-01-04T15:40:34.359+00:00"}}],"assessment":{"sectors":{"1":{"status":"unscanned","scan":null},"2":{"status":"unscanned","scan":null},"3":{"status":"low-risk","scan":1},"4":{"status":"low-risk","scan":2},"5":{"status":"unscanned","scan":null},"6":{"status":"unscanned","scan":null},"7":{"status":"unscanned","scan":null},"8":{"status":"unscanned","scan":null},"9":{"status":"unscanned","scan":null},"10":{"status":"unscanned","scan":null},"11":{"status":"unscanned","scan":null},"12":{"status":"unscanned","scan":null}},"result":"incomplete","complete":false,"sites":[]},"by_model":{"sectors":{"1":{"status":"unscanned","scan":null},"2":{"status":"unscanned","scan":null},"3":{"status":"inadequate","scan":1},"4":{"status":"inadequate","scan":2},"5":{"status":"unscanned","scan":null},"6":{"status":"unscanned","scan":null},"7":{"status":"unscanned","scan":null},"8":{"status":"unscanned","scan":null},"9":{"status":"unscanned","scan":null},"10":{"status":"unscanned","scan":null},"11":{"status":"unscanned","scan":null},"12":{"status":"unscanned","scan":null}},"result":"incomplete","complete":false,"sites":[]},"overrule":{"verdict":"review","reason":"a reason","author":"reader","time":"2027-01-04T15:40:34.350+00:00"},"lapsed":null,"conclusion":"a conclusion","signature":{"version":1,"signer":"reader","time":"2027-01-04T15:40:34.365+00:00","amendment":null}}','{"model":null,"matrices":{},"key_frames":{}}');
CREATE TABLE twins (
    scan INTEGER NOT NULL REFERENCES scans,
    other INTEGER NOT NULL REFERENCES scans,
    PRIMARY KEY (scan, other)
) WITHOUT ROWID;
CREATE TABLE undo_stack (
    action INTEGER PRIMARY KEY REFERENCES history,
    author TEXT NOT NULL,
    undone INTEGER NOT NULL
);
INSERT INTO "undo_stack" VALUES(2,'reader',0);
CREATE TABLE viewings (
    scan INTEGER NOT NULL REFERENCES scans,
    model INTEGER NOT NULL,
    PRIMARY KEY (scan, model)
) WITHOUT ROWID;
CREATE TABLE watched (folder TEXT NOT NULL);
CREATE INDEX scans_by_patient ON scans (patient);
CREATE INDEX answers_by_action ON answers (action);
CREATE INDEX undo_by_author ON undo_stack (author, undone);
CREATE INDEX masks_by_frame ON masks (scan, frame);
CREATE UNIQUE INDEX one_active_model_in_a_role ON models (role) WHERE active;
CREATE INDEX stale_exams ON exams (id) WHERE stale;
CREATE INDEX exams_by_urgency ON exams (urgency, day DESC, id DESC);
CREATE INDEX scans_by_exam ON scans (exam);
CREATE INDEX overrules_by_scan ON overrules (scan);
CREATE INDEX overrules_by_exam ON overrules (exam);
CREATE INDEX arrivals_by_time ON arrivals (time);
CREATE INDEX arrivals_by_scan ON arrivals (scan);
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('exams',1);
COMMIT;
