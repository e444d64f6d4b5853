-- Format 5: two hospitals may give two patients the same id.

-- The issuer that an id was first seen with, in a DICOM header.
CREATE TABLE issuers (patient TEXT PRIMARY KEY, issuer TEXT NOT NULL);
