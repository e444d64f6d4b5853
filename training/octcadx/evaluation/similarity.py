"""How alike in texture the patches of confused classes are."""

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
_MOST_PATCHES = 20


def texture_similarity(
    study: Study, patches: Sequence[PatchCase], progress: ProgressCallback
) -> dict[tuple[int, int], list[float]]:
    """By pair of classes: cosines of the LBP vectors of a misclassified patch and of other
    patients' patches of the class that it was taken for. Each side is a sample of 20 at most."""
    errors, members = defaultdict(list), defaultdict(list)
    for case in random.Random(0).sample(list(patches), len(patches)):
        members[case.label].append(case)
        if case.called != case.label:
            errors[case.label, case.called].append(case)
    sides = {
        (label, called): (wrong[:_MOST_PATCHES], members[called][:_MOST_PATCHES])
        for (label, called), wrong in sorted(errors.items())
    }
    windows = defaultdict(set)
    for case in (case for pair in sides.values() for side in pair for case in side):
        windows[case.scan].add(case.window)
    vectors: dict[object, NDArray[np.float32]] = {}
    for scan in track_progress(windows, tr("Reading scans"), progress) if windows else ():
        with suppress(UserError):  # it was scored before its file went
            frames = study.scans.read(scan).frames
            for window in windows[scan]:
                codes = cut_tiles(frames[window.frame], [window], _TEXTURE)[0].pixels.ravel()
                vectors[scan, window] = codes / (np.linalg.norm(codes) or 1)
    cosines, groups = defaultdict[tuple[int, int], list[float]](list), patient_groups(study)
    for (label, called), (wrong, others) in sides.items():
        cosines[min(label, called), max(label, called)] += [
            float(vectors[one[:2]] @ vectors[other[:2]])
            for one in wrong
            for other in others
            if groups[one.scan.id] != groups[other.scan.id]
            and one[:2] in vectors
            and other[:2] in vectors
        ]
    return {pair: values for pair, values in cosines.items() if values}
