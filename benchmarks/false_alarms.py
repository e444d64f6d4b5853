"""The demo's model on new synthetic patients, small lesions and other scanners.

    false_alarms.py [SEED...]

Each seed trains the demo's recipe on the demo's cohort. All seeds are tested on the same scans.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import print_means

import octcadx
from octcadx.operations import demo
from octcadx.operations.load_model import LoadedModel, ModelResult
from sample_data import CLASSES, simulate
from sample_data.plan import COLUMNS, HIGH_RISK, Region, VolumePlan, plan_patient
from sample_data.render import render
from sample_data.scanner import PIXEL_SIZE_UM, numbered_scanner

TEST_SEED, PATIENTS, SMALL_LESIONS, DEVICES = 2701, 40, 40, range(21, 29)
SMALL_COLUMNS, SMALL_FRAMES = 500 / PIXEL_SIZE_UM, 3
Figures = list[dict[str, float]]


def results(
    models: list[LoadedModel], plan: VolumePlan, device: int = 0
) -> tuple[list[ModelResult], np.ndarray]:
    """Each model's result for a volume, and the mask of its high-risk lesion."""
    scanner = numbered_scanner(device)
    frames = list(render(plan, scanner))
    pixels, mask = np.stack([f.pixels for f in frames]), np.stack([f.mask for f in frames])
    lesion = np.isin(mask, [CLASSES.index(name) for name in HIGH_RISK])
    return [model.predict(pixels, scanner.pixel_size) for model in models], lesion


def patients(models: list[LoadedModel]) -> Figures:
    counts = [Counter[str]() for _ in models]
    for index in range(PATIENTS):
        plans, verdicts = plan_patient(TEST_SEED, index, 12, 10), defaultdict(set)
        group = "lesion" if any(plan.label in HIGH_RISK for plan in plans) else "healthy"
        for plan in plans:
            # A patient with a lesion must be found by the lesion, not by a false alarm.
            if group == "healthy" or plan.label in HIGH_RISK:
                of_models, lesion = results(models, plan)
                for number, (result, count) in enumerate(zip(of_models, counts, strict=True)):
                    verdicts[number].add(result.verdict)
                    coloured = result.overlay > 0
                    count["both"] += np.count_nonzero(coloured & lesion)
                    count["either"] += np.count_nonzero(coloured | lesion)
                    count[f"{group} volumes"] += 1
                    count[f"{group} {result.verdict} volumes"] += 1
        for number, count in enumerate(counts):
            count[group] += 1
            count[f"{group} high-risk"] += "high-risk" in verdicts[number]
    return [
        {
            f"healthy patients called high-risk, of {c['healthy']}": c["healthy high-risk"],
            f"patients with a lesion called high-risk, of {c['lesion']}": c["lesion high-risk"],
            f"their lesion volumes called low-risk, of {c['lesion volumes']}": c[
                "lesion low-risk volumes"
            ],
            **{
                f"healthy patients' volumes, {name}": c[f"healthy {name} volumes"]
                for name in ("review", "inadequate", "low-risk")
            },
            "overlay's IoU": c["both"] / c["either"],
        }
        for c in counts
    ]


def small_lesions() -> Iterator[VolumePlan]:
    """Lesions 0.5 mm wide in three frames, of the usual strengths, anywhere in the volume."""
    rng = np.random.default_rng(TEST_SEED)
    for index in range(SMALL_LESIONS * len(CLASSES) // len(HIGH_RISK)):
        (plan,) = plan_patient(TEST_SEED + 1, index, 1, 10)
        if plan.lesion and plan.label in HIGH_RISK:
            left, first = rng.uniform(0, COLUMNS - SMALL_COLUMNS), rng.integers(11 - SMALL_FRAMES)
            region = Region(range(first, first + SMALL_FRAMES), left, left + SMALL_COLUMNS)
            yield replace(plan, lesion=replace(plan.lesion, region=region), lost_contact=None)


def other_devices(models: list[LoadedModel]) -> Figures:
    found, false_alarms = [], []
    for index in range(len(CLASSES) * len(DEVICES)):
        (plan,) = plan_patient(TEST_SEED + 2, index, 1, 10)
        of_models, _ = results(models, replace(plan, lost_contact=None), DEVICES[index // 5])
        flags = [result.verdict == "high-risk" for result in of_models]
        (found if plan.label in HIGH_RISK else false_alarms).append(flags)
    return [
        {
            f"other scanners: lesions called high-risk, of {len(found)}": hits,
            f"other scanners: false alarms, of {len(false_alarms)}": alarms,
        }
        for hits, alarms in zip(np.sum(found, 0), np.sum(false_alarms, 0), strict=True)
    ]


def main(folder: Path, seeds: list[int]) -> None:
    table = simulate(folder / "scans", demo.PATIENTS, volumes=demo.VOLUMES, frames=demo.FRAMES)
    study, models = octcadx.Study.create(folder / "study"), []
    octcadx.import_table(study, table)
    octcadx.import_patch_labels(study, table.with_name("patches.csv"))
    for seed in seeds:
        model = octcadx.finetune(study, epochs=demo.EPOCHS, seed=seed)
        octcadx.export_model(study, file := folder / f"{seed}.octmodel", model.name)
        models.append(octcadx.load_model(file))
    verdicts = [[r.verdict for r in results(models, plan)[0]] for plan in small_lesions()]
    name = f"0.5 mm lesions called low-risk, of {len(verdicts)}"
    small = [{name: missed} for missed in np.sum(np.equal(verdicts, "low-risk"), axis=0)]
    parts = zip(patients(models), small, other_devices(models), strict=True)
    print_means("Synthetic", [first | second | third for first, second, third in parts])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), [int(seed) for seed in sys.argv[1:]] or [0, 1, 2])
