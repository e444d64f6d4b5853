"""Which of a study's scans a model has seen, as they are or as altered copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from more_itertools import sliced

from octcadx.imaging.fingerprints import SIGN_BYTES, among_signs, signs_of
from octcadx.splits.duplicates import all_fingerprints, store_missing_frame_hashes
from octcadx.study.provenance import DataProvenance
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class ModelExposure(NamedTuple):
    seen: set[Scan]
    fitted: set[Scan]
    """Those of them whose labels it was trained on."""


def exposure_of(study: Study, seen: DataProvenance, scans: Sequence[Scan]) -> ModelExposure:
    """A copy of a scan that is itself in the study is left to `kin_of`, which joins the two."""
    fitted, met = set(filter(seen.has_fitted, scans)), set(filter(seen.has_pixels, scans))
    if seen.fitted_signs or seen.other_signs:
        numbers, fingerprints = all_fingerprints(study)
        # Leaving these out spares a model in its own study the comparison of all with all.
        here = np.isin(numbers, [scan.id for scan in met])
        accounted_for = set(signs_of(fingerprints[here]))
        for found, signs in ((fitted, seen.fitted_signs), (met, seen.other_signs)):
            sought = b"".join(_frames(signs) - accounted_for)
            copies = set(numbers[among_signs(fingerprints, sought)].tolist())
            found.update(scan for scan in scans if scan.id in copies)
    return ModelExposure(met | fitted, fitted)


def with_signs(home: Study, seen: DataProvenance) -> DataProvenance:
    """What a model needs in order to know its own study's frames again in another study."""
    store_missing_frame_hashes(home)
    fitted, others = _frames(seen.fitted_signs), _frames(seen.other_signs)
    kinds = {
        scan.id: fitted if seen.has_fitted(scan) else others
        for scan in filter(seen.has_pixels, home.scans.all())
    }
    numbers, fingerprints = all_fingerprints(home)
    for number, signs in zip(numbers.tolist(), signs_of(fingerprints), strict=True):
        if number in kinds:
            kinds[number].add(signs)
    # Sorted, so that nothing tells which frames belong together.
    joined = (b"".join(sorted(some)) for some in (fitted, others - fitted))
    return seen.model_copy(update=dict(zip(("fitted_signs", "other_signs"), joined, strict=True)))


def _frames(signs: bytes) -> set[bytes]:
    return set(sliced(signs, SIGN_BYTES))
