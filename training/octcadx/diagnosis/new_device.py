"""Noticing scans from a device that a model has not been checked on.

One such scan may look ordinary. Several give the device away, because they all differ from the
training scans in the same direction.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from more_itertools import map_reduce

from octcadx.imaging.appearance import AppearanceFeatures

RECENT_SCANS = 60
MIN_SCANS = 5
_MAX_PATIENTS = 10
# Root mean squares of an offset: between cohorts of one device, and of an unusual patient.
_COHORT_SPREAD, _PATIENT_SPREAD = 0.55, 1.2
_SURELY_NOT_HOME = 2  # in SDs of the training scans, along the new device's offset


class DeviceMonitor:
    """Follows the scans that one model reads, by their offsets from its training scans."""

    def __init__(self, earlier: Iterable[tuple[str, AppearanceFeatures]] = ()) -> None:
        """`earlier` has each scan's patient and offset, the oldest scan first."""
        self._recent = deque((scan for scan in earlier if scan[1].size), RECENT_SCANS)

    def is_from_new_device(self, patient: str, offset: AppearanceFeatures) -> bool:
        """Add a scan, and return whether it shares a large offset with the latest scans."""
        if not offset.size:
            return False
        self._recent.append((patient, offset))
        latest_first = map_reduce(reversed(self._recent), lambda x: x[0], lambda x: x[1])
        patients, scans = [], 0
        # A patient's scans resemble each other, so each patient counts once.
        for offsets in list(latest_first.values())[:_MAX_PATIENTS]:
            patients.append(np.median(offsets, axis=0))
            scans += len(offsets)
            shared = np.median(patients, axis=0)
            limit = math.hypot(_COHORT_SPREAD, _PATIENT_SPREAD / math.sqrt(len(patients)))
            is_large = scans >= MIN_SCANS and np.sqrt(np.mean(shared**2)) > limit
            if is_large and has_offset(offset, shared):
                return True
        return False


def has_offset(offset: AppearanceFeatures, shared: AppearanceFeatures, part: float = 0.5) -> bool:
    """Whether a scan lies over `part` of the way from the training scans to `shared`."""
    return bool(offset.size and offset @ shared > part * (shared @ shared))


def latest_new_device(
    scans: Sequence[tuple[str, AppearanceFeatures]],
) -> tuple[AppearanceFeatures | None, list[bool]]:
    """The offset of the last new device among these scans, and which scans come from it."""
    monitor, offsets = DeviceMonitor(), [offset for _, offset in scans]
    noticed = [monitor.is_from_new_device(*scan) for scan in scans]
    if not any(noticed):
        return None, noticed
    latest = np.median(list(compress(offsets, noticed))[-MIN_SCANS:], axis=0)
    # A lesion can hide much of the offset, so less of it is enough here.
    part = min(_SURELY_NOT_HOME / float(np.linalg.norm(latest)), 0.5)
    members = [
        has_offset(offset, latest, part / 2 if flag else part)
        for offset, flag in zip(offsets, noticed, strict=True)
    ]
    return np.median(list(compress(offsets, members)) or [latest], axis=0), members
