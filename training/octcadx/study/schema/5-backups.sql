-- Format 5: where the study stands in its journal. It has one row.

CREATE TABLE journal_position (
    number INTEGER NOT NULL,  -- it only ever grows, whatever the clock does
    token TEXT NOT NULL,  -- random, so that two copies of a study never pass for each other
    unbroken_since INTEGER NOT NULL  -- the journal leads here only from a backup at least this new
);
INSERT INTO journal_position VALUES (0, lower(hex(randomblob(8))), 0);
