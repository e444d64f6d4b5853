"""Finds which of a study's scans a model has seen, unaltered or as altered copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from more_itertools import sliced

from octcadx.imaging.fingerprints import SIGN_BYTES, matches_signs, signs_of
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.study.provenance import DataProvenance
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class ModelExposure(NamedTuple):
    """The scans that a model has seen, and those among them whose labels it was trained on."""

    seen: set[Scan]
    trained_on: set[Scan]


def exposure_of(study: Study, provenance: DataProvenance, scans: Sequence[Scan]) -> ModelExposure:
    """Which of `scans` a model has seen. Copies within one study are left to `linked_patients`."""
    trained_on = set(filter(provenance.was_trained_on, scans))
    seen = set(filter(provenance.has_seen, scans))
    if provenance.fitted_signs or provenance.other_signs:
        scan_ids, fingerprints = study.frame_hashes.all_fingerprints()
        # Skipping known frames avoids an all-pairs comparison when a model is in its own study.
        is_seen = np.isin(scan_ids, [scan.id for scan in seen])
        accounted_for = set(signs_of(fingerprints[is_seen]))
        for found, signs in ((trained_on, provenance.fitted_signs), (seen, provenance.other_signs)):
            sought = b"".join(_split_signs(signs) - accounted_for)
            copies = set(scan_ids[matches_signs(fingerprints, sought)].tolist())
            found.update(scan for scan in scans if scan.id in copies)
    return ModelExposure(seen | trained_on, trained_on)


def with_signs(home: Study, provenance: DataProvenance) -> DataProvenance:
    """Add the fingerprint signs by which another study can recognise the frames of `home`."""
    store_missing_frame_hashes(home)
    trained_on, others = _split_signs(provenance.fitted_signs), _split_signs(provenance.other_signs)
    signs_for_scan = {
        scan.id: trained_on if provenance.was_trained_on(scan) else others
        for scan in filter(provenance.has_seen, home.scans.all())
    }
    scan_ids, fingerprints = home.frame_hashes.all_fingerprints()
    for scan_id, signs in zip(scan_ids.tolist(), signs_of(fingerprints), strict=True):
        if scan_id in signs_for_scan:
            signs_for_scan[scan_id].add(signs)
    # The signs are sorted, so that they do not reveal which frames belong together.
    signs_by_field = {"fitted_signs": trained_on, "other_signs": others - trained_on}
    update = {field: b"".join(sorted(signs)) for field, signs in signs_by_field.items()}
    return provenance.model_copy(update=update)


def _split_signs(signs: bytes) -> set[bytes]:
    """Split concatenated signs into those of each frame."""
    return set(sliced(signs, SIGN_BYTES))
