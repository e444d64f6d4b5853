"""Exams' pathology as it stands. `schema/5-pathology.sql` decides what has been corrected."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from octcadx.diagnosis.patient import FrozenModel

_IN_FORCE = """
    SELECT action, exam, nullif(clock, 0), NULL, diagnosis FROM place_diagnoses
    WHERE exam IN (SELECT value FROM json_each(?1))
    UNION ALL
    SELECT action, exam, clock, CASE WHEN clock IS NULL THEN scan END, diagnosis FROM scan_diagnoses
    WHERE exam IN (SELECT value FROM json_each(?1))
    ORDER BY 1
"""


class Biopsy(FrozenModel):
    clock: int | None
    diagnosis: str
    scan: int | None = None
    """Given if the pathology is of a scan whose position is not known."""


def biopsies_of(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> dict[int, list[Biopsy]]:
    """By exam, in the order in which they were given."""
    found = defaultdict[int, list[Biopsy]](list)
    for _, exam, clock, scan, diagnosis in sql.execute(_IN_FORCE, (json.dumps(exam_ids),)):
        if (biopsy := Biopsy(clock=clock, diagnosis=diagnosis, scan=scan)) not in found[exam]:
            found[exam].append(biopsy)
    return found
