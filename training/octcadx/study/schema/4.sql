-- Format 4: DICOM.

-- Whose the file says it is. It is kept when a person says otherwise, since it may tell of a leak.
ALTER TABLE scans ADD COLUMN header_patient TEXT;
