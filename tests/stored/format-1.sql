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
INSERT INTO "answers" VALUES(1,1,1,0,0,0,24,32,'MI',NULL);
INSERT INTO "answers" VALUES(2,1,2,0,0,0,24,32,'CC',NULL);
INSERT INTO "answers" VALUES(3,1,3,0,0,0,24,32,'MI',NULL);
INSERT INTO "answers" VALUES(4,1,4,0,0,0,24,32,'CC',NULL);
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT NOT NULL
);
INSERT INTO "history" VALUES(1,'2027-01-02T12:29:32.381+00:00','author','import','{"files": 4}');
INSERT INTO "history" VALUES(2,'2027-01-02T12:29:35.277+00:00','author','finetune','{}');
CREATE TABLE labels (
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    x INTEGER NOT NULL,
    width INTEGER NOT NULL,
    answer INTEGER REFERENCES answers,
    PRIMARY KEY (scan, frame, x, width)
) WITHOUT ROWID;
INSERT INTO "labels" VALUES(1,0,0,32,1);
INSERT INTO "labels" VALUES(2,0,0,32,2);
INSERT INTO "labels" VALUES(3,0,0,32,3);
INSERT INTO "labels" VALUES(4,0,0,32,4);
CREATE TABLE locations (
    id INTEGER PRIMARY KEY,
    scan INTEGER NOT NULL REFERENCES scans,
    path TEXT NOT NULL,
    UNIQUE (scan, path)
);
INSERT INTO "locations" VALUES(1,1,'0.png');
INSERT INTO "locations" VALUES(2,2,'1.png');
INSERT INTO "locations" VALUES(3,3,'2.png');
INSERT INTO "locations" VALUES(4,4,'3.png');
CREATE TABLE models (
    id INTEGER PRIMARY KEY REFERENCES runs,
    name TEXT NOT NULL UNIQUE,
    active INTEGER NOT NULL
);
INSERT INTO "models" VALUES(1,'first',1);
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
INSERT INTO "patients" VALUES('p0','p0','train',0,1);
INSERT INTO "patients" VALUES('p1','p1','train',0,1);
INSERT INTO "patients" VALUES('p2','p2','train',0,1);
INSERT INTO "patients" VALUES('p3','p3','test',0,1);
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
INSERT INTO "runs" VALUES(1,2,'{"recipe":"quick","name":"first","epochs":null,"seed":0,"device":"auto","weights":null}','finished','');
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
INSERT INTO "scans" VALUES(1,'511d60de5bb53f9c9cbee7b14cf95a76394929aba4cc1295f67b5f5838ec078f',1,0,'p0',1,0,NULL,NULL,1);
INSERT INTO "scans" VALUES(2,'273553929d0d680c890edd91e8270e8d7158ff39cbdef0936063bc67aa1d477e',1,0,'p1',1,0,NULL,NULL,1);
INSERT INTO "scans" VALUES(3,'032a20316d3358cf238a828c7e50e760192bd8bde56b93da8139ce0e67be8a12',1,0,'p2',1,0,NULL,NULL,1);
INSERT INTO "scans" VALUES(4,'544bd0bc9102739cc7c13ecb720077d54f495d32e209e680279ab8137d69c1e9',1,0,'p3',1,0,NULL,NULL,1);
CREATE TABLE settings (json TEXT NOT NULL);
INSERT INTO "settings" VALUES('{"classes":["MI","EP","CY","HSIL","CC"],"high_risk":["HSIL","CC"],"ready_cut":true,"window":600,"stride":100,"threshold":0.8,"arms":4,"wrap":false,"name_patterns":["(?P<patient>[a-z]\\d+)-\\d+_circle_.*","(?P<patient>.+?)_circle_.*_C(?P<clock>\\d\\d)_S\\d+.*"]}');
CREATE TABLE undo_stack (
    action INTEGER PRIMARY KEY REFERENCES history,
    author TEXT NOT NULL,
    undone INTEGER NOT NULL
);
CREATE INDEX scans_by_patient ON scans (patient);
CREATE INDEX answers_by_action ON answers (action);
CREATE INDEX undo_by_author ON undo_stack (author, undone);
CREATE UNIQUE INDEX one_active_model ON models (active) WHERE active;
COMMIT;
PRAGMA user_version = 1;
