-- Format 5: the one rule for pathology. Of a scan's label and a biopsy at its place, the later holds.

CREATE VIEW scan_diagnoses AS
    SELECT scan, scans.exam, scans.clock, diagnosis, action
    FROM pathology JOIN scans ON scan = scans.id
    WHERE NOT EXISTS (
        SELECT 1 FROM biopsies
        WHERE exam = scans.exam AND clock = scans.clock AND action > pathology.action
    );

CREATE VIEW place_diagnoses AS
    SELECT exam, clock, diagnosis, action FROM biopsies
    WHERE diagnosis NOT NULL AND NOT EXISTS (
        SELECT 1 FROM scans JOIN pathology ON scan = scans.id
        WHERE exam = biopsies.exam AND clock = biopsies.clock AND action > biopsies.action
    );
