-- Format 5: `low-risk` needs a complete volume, and a model that is qualified to give it.

-- Findings to be made again from their predictions, when the study is next opened.
CREATE TABLE findings_due (
    model INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (model, digest)
);
INSERT INTO findings_due
    SELECT model, digest FROM findings WHERE json_extract(json, '$.verdict') = 'low-risk';
DELETE FROM findings WHERE (model, digest) IN findings_due;

CREATE INDEX scans_by_frames ON scans (frames);

-- The usual frame count comes from a study's first scans, so each of them affects every exam.
CREATE TRIGGER early_scan AFTER INSERT ON scans WHEN NEW.id <= 60
    BEGIN UPDATE exams SET stale = 1; END;
