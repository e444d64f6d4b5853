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

from octcadx.imaging.appearance import AppearanceFeatures, Devices, from_nearest_device

ScanOffset = tuple[str, AppearanceFeatures]
"""A scan's patient, and its offset from the training scans."""

RECENT_SCANS = 60
MIN_SCANS = 5
_MAX_PATIENTS = 10
# Root mean squares of an offset: between cohorts of one device, and of an unusual patient.
_COHORT_SPREAD, _PATIENT_SPREAD = 0.55, 1.2
_SURELY_NOT_HOME = 2  # in SDs of the training scans, along the new device's offset


class DeviceMonitor:
    """Follows the scans that one model reads, by their offsets from its training scans."""

    def __init__(self, checked: Devices = (), earlier: Iterable[ScanOffset] = ()) -> None:
        """`earlier` has the oldest scan first."""
        self._checked, self._recent = checked, deque[ScanOffset](maxlen=RECENT_SCANS)
        self._recent.extend((patient, _unexplained(x, checked)) for patient, x in earlier if x.size)

    def is_from_new_device(self, patient: str, offset: AppearanceFeatures) -> bool:
        """Add a scan, and return whether it shares a large offset with the latest scans."""
        if not offset.size:
            return False
        self._recent.append((patient, offset := _unexplained(offset, self._checked)))
        latest_first = map_reduce(reversed(self._recent), lambda x: x[0], lambda x: x[1])
        patients, scans = [], 0
        # A patient's scans resemble each other, so each patient counts once.
        for offsets in list(latest_first.values())[:_MAX_PATIENTS]:
            patients.append(np.median(offsets, axis=0))
            scans += len(offsets)
            shared = np.median(patients, axis=0)
            limit = math.hypot(_COHORT_SPREAD, _PATIENT_SPREAD / math.sqrt(len(patients)))
            is_large = scans >= MIN_SCANS and np.sqrt(np.mean(shared**2)) > limit
            if is_large and _has_offset(offset, shared):
                return True
        return False


def _unexplained(offset: AppearanceFeatures, checked: Devices) -> AppearanceFeatures:
    return np.asarray(from_nearest_device(offset[None], checked)[0]) if offset.size else offset


def _has_offset(
    offset: AppearanceFeatures, shared: AppearanceFeatures, fraction: float = 1
) -> bool:
    """Whether a scan lies far enough towards `shared`. A lesion can hide much of that offset."""
    length = float(np.linalg.norm(shared))
    needed = fraction * min(_SURELY_NOT_HOME, length / 2)
    return bool(offset.size and offset @ shared > needed * length)


def latest_new_device(
    scans: Sequence[ScanOffset], checked: Devices
) -> tuple[AppearanceFeatures | None, list[bool]]:
    """The offset of the last new device among these scans, and which scans come from it."""
    monitor, offsets = DeviceMonitor(checked), [_unexplained(x, checked) for _, x in scans]
    noticed = [monitor.is_from_new_device(*scan) for scan in scans]
    if not any(noticed):
        return None, noticed
    latest = np.median(list(compress(offsets, noticed))[-MIN_SCANS:], axis=0)
    pairs = zip(offsets, noticed, strict=True)
    members = [_has_offset(offset, latest, 0.5 if flag else 1) for offset, flag in pairs]
    own = [offset for _, offset in compress(scans, members)]
    return (np.median(own, axis=0) if own else None), members
