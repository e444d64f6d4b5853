-- Format 5: a strip lies on the tissue, which may be on other rows than the labels of format 4.

-- A label's rows join its key, so that a label on the new strip never replaces one on the old.
CREATE TABLE labels_with_rows (
    scan INTEGER NOT NULL REFERENCES scans,
    frame INTEGER NOT NULL,
    x INTEGER NOT NULL,
    width INTEGER NOT NULL,
    y INTEGER NOT NULL,  -- of the patch's first answer; later answers may be a few rows off
    answer INTEGER REFERENCES answers,
    PRIMARY KEY (scan, frame, x, width, y)
) WITHOUT ROWID;
-- A label that was undone points to no answer, and keeps its row so that it can be redone.
INSERT INTO labels_with_rows
    SELECT scan, frame, x, width, coalesce((SELECT y FROM answers WHERE id = labels.answer), y), answer
    FROM labels JOIN (SELECT scan, frame, x, width, y, max(id) FROM answers GROUP BY 1, 2, 3, 4)
    USING (scan, frame, x, width);
DROP TABLE labels;
ALTER TABLE labels_with_rows RENAME TO labels;

-- Only a scan's pixels can tell whether its strips have moved, so volumes are scored again.
-- A ready-cut patch has no strip, and the report of a signed exam must show what was signed.
CREATE TEMP TABLE ready_cut AS SELECT digest FROM scans
    WHERE frames = 1 AND (SELECT json_extract(json, '$.ready_cut') FROM settings);
CREATE TEMP TABLE signed AS SELECT exams.model, digest FROM scans JOIN exams ON exam = exams.id
    WHERE exams.model NOT NULL AND exam IN (SELECT exam FROM signatures);
DELETE FROM predictions WHERE digest NOT IN ready_cut AND (model, digest) NOT IN signed;
DELETE FROM findings WHERE digest NOT IN ready_cut AND (model, digest) NOT IN signed;
DROP TABLE signed;
DELETE FROM viewings WHERE scan IN (
    SELECT id FROM scans
    WHERE digest NOT IN ready_cut AND exam NOT IN (SELECT exam FROM signatures)
);
DROP TABLE ready_cut;
UPDATE exams SET stale = 1;
