"""Patients and their sides. A side that anything has relied on never changes."""

import hashlib
import sqlite3
from collections.abc import Mapping
from typing import Literal

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.text import normalise_name

Split = Literal["train", "test"]
_ONE_TEST_PATIENT_IN = 5


def patient_key(name: str) -> str:
    """`p01` and `P01` are one woman, who must not sit on both sides."""
    return normalise_name(name)


def issued_id(sql: sqlite3.Connection, name: str, issuer: str) -> str:
    """An id belongs to its first issuer. From any other it becomes `id@issuer`, another patient."""
    row = patient_key(name), normalise_name(issuer)
    sql.execute("INSERT OR IGNORE INTO issuers VALUES (?, ?)", row)
    is_first = sql.execute("SELECT 1 FROM issuers WHERE patient = ? AND issuer = ?", row).fetchone()
    return name if is_first else f"{name}@{issuer}"


def shuffled_place(name: str) -> bytes:
    """A sort key that is as good as random, and the same in every run."""
    return hashlib.sha256(patient_key(name).encode()).digest()


def state_split(sql: sqlite3.Connection, name: str, split: Split) -> None:
    key = patient_key(name)
    known = sql.execute("SELECT split FROM patients WHERE key = ? AND settled", (key,)).fetchone()
    if known and known[0] != split:
        raise UserError(
            tr(
                "patient {name} is already a {split} patient, and cannot change sides",
                name=name,
                split=known[0],
            )
        )
    sql.execute(
        "INSERT INTO patients VALUES (?, ?, ?, 0, 1) "
        "ON CONFLICT DO UPDATE SET split = excluded.split, drawn = 0, settled = 1",
        (key, name, split),
    )


def add_patient(sql: sqlite3.Connection, name: str) -> None:
    """A new patient has no real side until `draw_splits`, later in the same transaction."""
    sql.execute(
        "INSERT OR IGNORE INTO patients VALUES (?, ?, 'train', 0, 0)", (patient_key(name), name)
    )


def draw_splits(sql: sqlite3.Connection, strata: Mapping[str, int]) -> None:
    """Give new patients a side: every fifth is a test patient, evenly over their strata."""
    drawn = sql.execute("SELECT count(*) FROM patients WHERE drawn").fetchone()[0]
    query = "UPDATE patients SET split = ?, drawn = 1 WHERE key = ? AND NOT drawn AND NOT settled"
    for name in sorted(strata, key=lambda name: (strata[name], shuffled_place(name))):
        split = "train" if (drawn + 1) % _ONE_TEST_PATIENT_IN else "test"
        drawn += sql.execute(query, (split, patient_key(name))).rowcount


def forget_patients_without_scans(sql: sqlite3.Connection) -> None:
    """Drop wrong guesses from file names, once they are corrected."""
    sql.execute(
        "DELETE FROM patients WHERE NOT settled "
        "AND NOT EXISTS (SELECT 1 FROM scans WHERE patient = key)"
    )


def lock_test_patients(sql: sqlite3.Connection) -> None:
    """Keep the current test patients in the test split for good."""
    sql.execute("UPDATE patients SET settled = 1 WHERE split = 'test'")
