-- Format 5: the study's position in its journal. The table has one row.

CREATE TABLE journal_position (
    number INTEGER NOT NULL,  -- always increases, whatever the clock does
    token TEXT NOT NULL,  -- random, so that two copies of a study can be told apart
    unbroken_since INTEGER NOT NULL  -- the journal leads here only from a backup at least this new
);
INSERT INTO journal_position VALUES (0, lower(hex(randomblob(8))), 0);
