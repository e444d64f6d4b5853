"""Patients and their splits. A split is locked for good once anything relies on it."""

import hashlib
import sqlite3
from collections.abc import Mapping
from typing import Literal

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.database import Database
from octcadx.text import normalise_name

Split = Literal["train", "test"]
_ONE_TEST_PATIENT_IN = 5


class PatientRepository:
    """Reads the study's patients. The functions below change them within a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all_keys(self) -> list[str]:
        return [key for (key,) in self._database.rows("SELECT key FROM patients")]

    def locked_test_identifiers(self) -> set[str]:
        """The keys of the locked test patients, together with the digests of their scans."""
        query = """SELECT key, digest FROM patients LEFT JOIN scans ON patient = key
            WHERE split = 'test' AND settled"""
        return {value for row in self._database.rows(query) for value in row if value}


def patient_key(name: str) -> str:
    """A patient's ID in normal form, so that `p01` and `P01` cannot be in different splits."""
    return normalise_name(name)


def issued_id(sql: sqlite3.Connection, name: str, issuer: str) -> str:
    """The ID to use for a patient of this issuer.

    An ID belongs to the first issuer that it was seen with. From any other issuer it becomes
    `id@issuer`, which is a different patient.
    """
    row = patient_key(name), normalise_name(issuer)
    sql.execute("INSERT OR IGNORE INTO issuers VALUES (?, ?)", row)
    is_first = sql.execute("SELECT 1 FROM issuers WHERE patient = ? AND issuer = ?", row).fetchone()
    return name if is_first else f"{name}@{issuer}"


def shuffle_key(name: str) -> bytes:
    """A pseudo-random sort key for a patient, which is the same in every run."""
    return hashlib.sha256(patient_key(name).encode()).digest()


def set_and_lock_split(sql: sqlite3.Connection, name: str, split: Split) -> None:
    """Put a patient in a split, and lock it. A patient locked in the other split is refused."""
    key = patient_key(name)
    locked = sql.execute("SELECT split FROM patients WHERE key = ? AND settled", (key,)).fetchone()
    if locked and locked[0] != split:
        message = tr_noop(
            "patient {name} is already a {split} patient, and cannot move to the other split"
        )
        raise UserError(tr(message, name=name, split=locked[0]))
    sql.execute(
        "INSERT INTO patients VALUES (?, ?, ?, 0, 1) "
        "ON CONFLICT DO UPDATE SET split = excluded.split, drawn = 0, settled = 1",
        (key, name, split),
    )


def add_patient(sql: sqlite3.Connection, name: str) -> None:
    """Add a patient, whose split is a placeholder until `assign_splits` in the same transaction."""
    sql.execute(
        "INSERT OR IGNORE INTO patients VALUES (?, ?, 'train', 0, 0)", (patient_key(name), name)
    )


def assign_splits(sql: sqlite3.Connection, strata: Mapping[str, int]) -> None:
    """Assign the new patients to splits, so that every fifth one is a test patient.

    `strata` gives each patient's stratum, by name. Test patients are spread evenly over the strata.
    """
    assigned = sql.execute("SELECT count(*) FROM patients WHERE drawn").fetchone()[0]
    query = "UPDATE patients SET split = ?, drawn = 1 WHERE key = ? AND NOT drawn AND NOT settled"
    for name in sorted(strata, key=lambda name: (strata[name], shuffle_key(name))):
        split = "train" if (assigned + 1) % _ONE_TEST_PATIENT_IN else "test"
        assigned += sql.execute(query, (split, patient_key(name))).rowcount


def delete_patients_without_scans(sql: sqlite3.Connection) -> None:
    """Delete unlocked patients who have no scans, such as wrong guesses from file names."""
    sql.execute(
        "DELETE FROM patients WHERE NOT settled "
        "AND NOT EXISTS (SELECT 1 FROM scans WHERE patient = key)"
    )


def lock_test_patients(sql: sqlite3.Connection) -> None:
    """Keep the current test patients in the test split for good."""
    sql.execute("UPDATE patients SET settled = 1 WHERE split = 'test'")


def lock_all_patients(sql: sqlite3.Connection) -> None:
    """Keep every current patient in the current split for good."""
    sql.execute("UPDATE patients SET settled = 1")
