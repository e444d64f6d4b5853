"""Signed versions of exams. Each is stored whole, as JSON, and is never changed."""

import sqlite3
from typing import NamedTuple

from octcadx.study.database import Database


class SignedVersion(NamedTuple):
    """A signed exam, with the pictures for its report."""

    version: int
    exam_json: str
    assets_json: str


def write_signature(
    sql: sqlite3.Connection, action: int, exam: int, model: int | None, signed: SignedVersion
) -> None:
    """Store a version, fix the exam's model, and close the amendment if one is open."""
    row = exam, signed.version, action, signed.exam_json, signed.assets_json
    sql.execute("INSERT INTO signatures VALUES (?, ?, ?, ?, ?)", row)
    sql.execute("UPDATE exams SET model = ?, amending = NULL WHERE id = ?", (model, exam))


def open_amendment(sql: sqlite3.Connection, exam: int, reason: str) -> None:
    sql.execute("UPDATE exams SET amending = ? WHERE id = ?", (reason, exam))


def signed_version(database: Database, exam: int, version: int | None) -> SignedVersion | None:
    """That version of the exam, or the latest one if `version` is None."""
    query = """SELECT version, json, exhibits FROM signatures
        WHERE exam = ? AND version = coalesce(?, version) ORDER BY version DESC LIMIT 1"""
    return next(map(SignedVersion._make, database.rows(query, exam, version)), None)


def last_signer_name(database: Database) -> str:
    """The name that the current user last signed with, or an empty string."""
    query = """SELECT json_extract(detail, '$.signer') FROM signatures JOIN history ON action = id
        WHERE author = ? ORDER BY signatures.rowid DESC LIMIT 1"""
    return next((name for (name,) in database.rows(query, database.author)), "")
