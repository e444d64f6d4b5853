"""Prepares the demo study. Steps that are done are skipped, so a second run is instant."""

from pathlib import Path

import numpy as np

import octcadx
from octcadx.diagnosis.patient import CLOCKS
from octcadx.diagnosis.vote import VERDICTS
from octcadx.errors import UserError
from octcadx.exchange.label_tables import import_patch_labels
from octcadx.exchange.scan_import import import_scans, import_table
from octcadx.language import tr
from octcadx.operations.score import ScoreResult, score
from octcadx.progress import ProgressCallback, ProgressUpdate
from octcadx.study.study import Study, study_folder

_SCANS = "simulated"
_VISIT, _VISIT_SEED = "visit", 8  # a whole exam, of a patient with HSIL
_AUTHOR = "simulator"
PATIENTS, VOLUMES, FRAMES, EPOCHS = 50, 1, 10, 2


def simulate_scans(
    folder: Path,
    patients: int,
    seed: int,
    volumes: int,
    frames: int,
    progress: ProgressCallback,
    hard: bool = False,
    device: int = 0,
) -> Path:
    """Write synthetic scans into a folder, and return the table that lists them."""
    from sample_data import simulate

    def report(done: int, total: int) -> None:
        progress(ProgressUpdate(tr("Simulating"), done, total))

    return simulate(
        folder,
        patients,
        seed,
        volumes=volumes,
        frames=frames,
        hard=hard,
        device=device,
        progress=report,
    )


def prepare_demo(folder: Path, progress: ProgressCallback) -> ScoreResult:
    """Prepare the demo, and return the test volume with a lesion that shows the model best."""
    study, scans = _open_demo_study(folder), folder / _SCANS
    if not (scans / "table.csv").exists():
        simulate_scans(scans, PATIENTS, 0, VOLUMES, FRAMES, progress)
    if not study.scans.all():
        import_table(study, scans / "table.csv", progress)
    if not study.models.all():
        if not any(label.author == _AUTHOR for label in study.labels.all()):
            import_patch_labels(study, scans / "patches.csv", progress)
        octcadx.finetune(study, progress, name="demo", epochs=EPOCHS)
    if not (folder / _VISIT / "table.csv").exists():
        simulate_scans(folder / _VISIT, 1, _VISIT_SEED, len(CLOCKS), FRAMES, progress)
    if len(study.scans.all()) <= PATIENTS * VOLUMES:
        import_scans(study, folder / _VISIT / "scans", progress)

    test_scans = [scan for scan in study.scans.all() if scan.split == "test" and scan.synthetic]
    lesions = [
        scan.path for scan in test_scans if study.settings.is_high_risk(scan.pathology or "")
    ]
    scores = score(study, lesions, progress=progress)
    if failures := [result.error for result in scores if result.error]:
        raise UserError(f"{failures[0]} Choose a new folder for the demo.")
    return min(scores, key=_demo_rank)


def _demo_rank(result: ScoreResult) -> tuple[int, float]:
    """The worst verdict comes first. A lesion in a third of the matrix shows that it is local."""
    assert result.verdict and result.risk is not None
    return VERDICTS.index(result.verdict), abs(float(np.nan_to_num(result.risk).mean()) - 1 / 3)


def _open_demo_study(folder: Path) -> Study:
    is_demo = (folder / _SCANS).is_dir()
    if not is_demo and folder.exists() and any(folder.iterdir()):
        raise UserError(
            f"{folder}: this folder is not empty, and is not a demo. Choose a new folder."
        )
    (folder / _SCANS).mkdir(parents=True, exist_ok=True)
    if not study_folder(folder):
        Study.create(folder)
    study = Study(folder, _AUTHOR)
    scans = study.scans.all()
    if scans and not scans[0].synthetic:
        raise UserError(f"{folder}: this study has real scans. Choose a new folder for the demo.")
    return study
