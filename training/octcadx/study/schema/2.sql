-- Format 2: masks, and models that do other work than giving verdicts.

-- Append-only: a frame's latest row is in force. NULL pixels make the frame unknown again.
CREATE TABLE masks (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES history,
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    pixels BLOB  -- an 8-bit PNG of region numbers; 0 is background
);
CREATE INDEX masks_by_frame ON masks (scan, frame);

ALTER TABLE models ADD COLUMN role TEXT NOT NULL DEFAULT 'verdict';
DROP INDEX one_active_model;
CREATE UNIQUE INDEX one_active_model_in_a_role ON models (role) WHERE active;
