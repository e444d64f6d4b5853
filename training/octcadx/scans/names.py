"""A first guess at a scan's patient and clock position, from its name."""

import re
from pathlib import Path
from typing import NamedTuple

# In the older form, "B2400001-2_circle_…", the number after the dash counts volumes
# and the position is always C01, so it means nothing. In other names, a dash is part of the ID.
DEVICE_NAMES = (
    r"(?P<patient>[a-z]\d{5,})-\d+_circle_.*_C01_S\d{4}.*",
    r"(?P<patient>.+?)_circle_.*_C(?P<clock>\d\d)_S\d+.*",
)


class ScanIdentity(NamedTuple):
    """The patient and the clock position that a name gives, if any."""

    patient: str | None = None
    clock: int | None = None


def parse_scan_name(path: Path, patterns: tuple[str, ...] = DEVICE_NAMES) -> ScanIdentity:
    """The first pattern that matches the whole name decides."""
    for pattern in patterns:
        if match := re.fullmatch(pattern, path.name, re.IGNORECASE):
            clock = match.groupdict().get("clock") or ""
            known = clock.isdecimal() and 1 <= int(clock) <= 12
            return ScanIdentity(match["patient"] or None, int(clock) if known else None)
    return ScanIdentity()
