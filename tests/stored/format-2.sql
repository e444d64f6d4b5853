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
INSERT INTO "answers" VALUES(1,3,2,1,0,0,24,32,'HSIL',NULL);
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,'2027-01-04T12:49:31.130+00:00','tester','import','{"files": 4}');
INSERT INTO "history" VALUES(2,'2027-01-04T12:49:31.135+00:00','tester','import','{"files": 1}');
INSERT INTO "history" VALUES(3,'2027-01-04T12:49:31.137+00:00','tester','label','{}');
INSERT INTO "history" VALUES(4,'2027-01-04T12:49:31.145+00:00','tester','paint','{}');
CREATE TABLE labels (
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    x INTEGER NOT NULL,
    width INTEGER NOT NULL,
    answer INTEGER REFERENCES answers,
    PRIMARY KEY (scan, frame, x, width)
) WITHOUT ROWID;
INSERT INTO "labels" VALUES(2,1,0,32,1);
CREATE TABLE locations (
    id INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans,
    path TEXT NOT NULL,
    UNIQUE (scan, path)
);
INSERT INTO "locations" VALUES(1,1,'P1_circle_2.0x2.5_C03_S01.tiff');
INSERT INTO "locations" VALUES(3,3,'P2_circle_2.0x2.5_C03_S01.tiff');
INSERT INTO "locations" VALUES(4,4,'nameless.tif');
INSERT INTO "locations" VALUES(5,2,'P1_circle_2.0x2.5_C04_S01.tiff');
CREATE TABLE masks (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    pixels BLOB  -- an 8-bit PNG of region numbers; 0 is background
);
INSERT INTO "masks" VALUES(1,4,1,0,X'89504E470D0A1A0A0000000D4948445200000020000000180800000000BE38A0E80000001B49444154789C636464C00F9808C8338C2A8080D1708080E1110E00506F0031420FE00C0000000049454E44AE426082');
CREATE TABLE models (
    id INTEGER PRIMARY KEY REFERENCES runs,
    name TEXT NOT NULL UNIQUE,
    active INTEGER NOT NULL
, role TEXT NOT NULL DEFAULT 'verdict');
CREATE TABLE pathology (
    scan INTEGER PRIMARY KEY REFERENCES scans,
    diagnosis TEXT NOT NULL,
    action INTEGER NOT NULL REFERENCES history
);
INSERT INTO "pathology" VALUES(2,'HSIL',2);
CREATE TABLE patients (
    key TEXT PRIMARY KEY,  -- the name, without letter case
    name TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    drawn INTEGER NOT NULL,  -- the study chose the split
    settled INTEGER NOT NULL  -- a table or a run has relied on the split
);
INSERT INTO "patients" VALUES('p1','P1','train',1,0);
INSERT INTO "patients" VALUES('p2','P2','train',1,0);
CREATE TABLE predictions (
    model INTEGER NOT NULL REFERENCES models,
    digest TEXT NOT NULL,
    arrays BLOB NOT NULL,
    PRIMARY KEY (model, digest)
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
);
INSERT INTO "scans" VALUES(1,'d978d0ac10062e9f9220c80a576ecfcf17140d6d180079a65175c51a1264c3ba',2,0,'p1',0,0,3,NULL,1);
INSERT INTO "scans" VALUES(2,'084a8e6bd0605890296cf5066931e0dfff9bda801e5c517337f5c562f11d1ae7',2,0,'p1',1,0,4,NULL,1);
INSERT INTO "scans" VALUES(3,'49bc9758a54ccb7af3ba88a41b9ecb0d30e6d762f55d815d76eb6cc1c728143f',2,0,'p2',0,0,3,NULL,1);
INSERT INTO "scans" VALUES(4,'102dafe22f487914391fc9f6f08ef16cc5de965c059dc4ee2c802b1208c779c8',2,0,NULL,0,0,NULL,NULL,1);
CREATE TABLE settings (json TEXT NOT NULL);
INSERT INTO "settings" VALUES('{"classes":["MI","EP","CY","HSIL","CC"],"high_risk":["HSIL","CC"],"ready_cut":false,"window":600,"stride":100,"threshold":0.8,"arms":4,"wrap":false,"name_patterns":["(?P<patient>[a-z]\\d+)-\\d+_circle_.*","(?P<patient>.+?)_circle_.*_C(?P<clock>\\d\\d)_S\\d+.*"]}');
CREATE TABLE undo_stack (
    action INTEGER PRIMARY KEY REFERENCES history,
    author TEXT NOT NULL,
    undone INTEGER NOT NULL
);
INSERT INTO "undo_stack" VALUES(3,'tester',0);
CREATE INDEX scans_by_patient ON scans (patient);
CREATE INDEX answers_by_action ON answers (action);
CREATE INDEX undo_by_author ON undo_stack (author, undone);
CREATE INDEX masks_by_frame ON masks (scan, frame);
CREATE UNIQUE INDEX one_active_model_in_a_role ON models (role) WHERE active;
COMMIT;
PRAGMA user_version = 2;
