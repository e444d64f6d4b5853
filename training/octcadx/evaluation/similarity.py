"""Measures how similar in texture the classes are that a model confuses."""

import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from octcadx.errors import UserError
from octcadx.evaluation.cases import PatchCase
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.tiles import cut_tiles
from octcadx.language import tr
from octcadx.progress import ProgressCallback, track_progress
from octcadx.splits.leakage import patient_groups
from octcadx.study.study import Study

_TEXTURE = InputSpec(224, crop_first=True, kind="lbp")
_MAX_PATCHES = 20


def texture_similarity(
    study: Study, patches: Sequence[PatchCase], progress: ProgressCallback
) -> dict[tuple[int, int], list[float]]:
    """Return cosine similarities of LBP vectors, for each pair of confused class indices.

    Up to 20 misclassified patches are each compared with up to 20 patches of other patients that
    truly belong to the predicted class.
    """
    errors, members = defaultdict(list), defaultdict(list)
    for case in random.Random(0).sample(list(patches), len(patches)):
        members[case.label].append(case)
        if case.predicted != case.label:
            errors[case.label, case.predicted].append(case)
    samples = {
        (label, predicted): (wrong[:_MAX_PATCHES], members[predicted][:_MAX_PATCHES])
        for (label, predicted), wrong in sorted(errors.items())
    }
    windows = defaultdict(set)
    for case in (case for pair in samples.values() for sample in pair for case in sample):
        windows[case.scan].add(case.window)
    vectors: dict[object, NDArray[np.float32]] = {}
    for scan in track_progress(windows, tr("Reading scans"), progress) if windows else ():
        with suppress(UserError):  # the file may have gone since it was scored
            frames = study.scans.read(scan).frames
            for window in windows[scan]:
                codes = cut_tiles(frames[window.frame], [window], _TEXTURE)[0].pixels.ravel()
                vectors[scan, window] = codes / (np.linalg.norm(codes) or 1)
    cosines, groups = defaultdict[tuple[int, int], list[float]](list), patient_groups(study)
    for (label, predicted), (wrong, others) in samples.items():
        cosines[min(label, predicted), max(label, predicted)] += [
            float(vectors[one[:2]] @ vectors[other[:2]])
            for one in wrong
            for other in others
            if groups[one.scan.id] != groups[other.scan.id]
            and one[:2] in vectors
            and other[:2] in vectors
        ]
    return {pair: values for pair, values in cosines.items() if values}
