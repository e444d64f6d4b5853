import gc
import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings
from npe2 import PluginManifest

import octcadx
from octcadx import language
from octcadx.clinic import folder_watcher
from octcadx.garbage import reduce_garbage_collection
from planted import Device, plant_model
from sample_data import simulate
from support import SHARED, add_stripes, command, rows_of

os.environ[language.LANGUAGE_VARIABLE] = "en"  # whatever this computer's is
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")
reduce_garbage_collection()

SLOW_FIXTURES = {"window", "trained_once", "cohort", "resumed", "home"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process. So do all the windows, which share a screen's focus."""
    for item in items:
        group = "window" if "window" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def app(qapp, qtbot):
    """The plugin's session and controllers, with no viewer and no widgets."""
    from driving import App  # the engine's tests need no Qt
    from napari_octcadx.session import Session

    driver = App(Session(qapp), qtbot)
    yield driver
    driver.close()
    driver.session.deleteLater()


@pytest.fixture
def frozen_heap():
    """napari collects garbage for each layer that it removes, which is slow on a large heap."""
    import napari_octcadx.widgets.panel  # noqa: F401

    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def window(frozen_heap, make_napari_viewer, qtbot, npe2pm):
    """The panel in a real napari window."""
    from driving import Window

    npe2pm.register(PluginManifest.from_distribution("napari-octcadx"))
    driver = Window(make_napari_viewer(show=True), qtbot)
    yield driver
    driver.close()


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the shared data is absent")
    return SHARED


@pytest.fixture
def study(tmp_path):
    return octcadx.Study.create(tmp_path / "study")


@pytest.fixture
def patch_study(tmp_path):
    return octcadx.Study.create(tmp_path / "study", octcadx.Settings(ready_cut=True))


@pytest.fixture
def stripes(patch_study, tmp_path):
    """5 patches to train on, and 4 to test."""
    labels = [("CC" if n % 2 else "MI", "train" if n < 5 else "test") for n in range(9)]
    return add_stripes(patch_study, tmp_path, labels)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Returns a folder that all of a test run's processes share. The first to ask fills it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                fill(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def cohort(made_once):
    """A folder of 25 synthetic patients, each with one volume of 3 frames."""
    return made_once("cohort", lambda folder: simulate(folder, 25, seed=11, volumes=1, frames=3))


@pytest.fixture(scope="session")
def scans_of(cohort):
    """Returns the cohort's scans of a pathology, except those where the probe loses contact."""
    lost = {row["path"] for row in rows_of(cohort / "patches.csv") if row["label"] == "unusable"}
    rows = [row for row in rows_of(cohort / "table.csv") if row["path"] not in lost]
    return lambda label: [cohort / row["path"] for row in rows if row["label"] == label]


@pytest.fixture(scope="session")
def trained_once(made_once, cohort):
    def train(folder):
        study = octcadx.Study.create(folder / "study")
        octcadx.import_table(study, cohort / "table.csv")
        octcadx.import_patch_labels(study, cohort / "patches.csv")
        # In its own process: loading torch after a window has opened can crash Mesa's OpenGL.
        command("finetune", study.folder, "--recipe", "quick", "--name", "first")

    return octcadx.Study(made_once("trained", train) / "study")


@pytest.fixture
def trained(trained_once, tmp_path):
    """A copy of the cohort's study, fully labelled, with a quick model."""
    return octcadx.Study(shutil.copytree(trained_once.folder, tmp_path / "trained"))


@pytest.fixture
def no_waiting(monkeypatch):
    """The watcher takes each file as soon as it sees it."""
    monkeypatch.setattr(folder_watcher, "STILL_SECONDS", 0)
    monkeypatch.setattr(folder_watcher, "PATIENCE_SECONDS", 0)


@pytest.fixture
def device(study, tmp_path, no_waiting):
    plant_model(study)
    return Device(study, tmp_path / "export")


@pytest.fixture
def scored_exam(device):
    """The id of a scored exam that is high-risk at 3 and 9 o'clock, and to review at 6."""
    device.write_visit({3: "high-risk", 6: "review", 9: "high-risk"})
    (row,) = device.deliver()
    octcadx.watch(device.study, None)  # or the window would try to load the planted model
    return row.exam


@pytest.fixture
def own_language(tmp_path, monkeypatch):
    """Lets a test choose a language without touching the user's own setting."""
    monkeypatch.delenv(language.LANGUAGE_VARIABLE)
    monkeypatch.setattr(language, "SETTING", tmp_path / "settings" / "language")
    yield
    language.set_language("en")


@pytest.fixture
def reports():
    """The files that the window has asked the system to open."""
    from qtpy.QtGui import QDesktopServices

    from driving import SystemViewer

    QDesktopServices.setUrlHandler("file", viewer := SystemViewer(), "show")
    yield viewer.files
    QDesktopServices.unsetUrlHandler("file")
