"""Install what is needed; run ruff, mypy, the import rules and pytest, with these arguments."""

import os
import sys

from environment import (
    BIN,
    QT_PACKAGES,
    ROOT,
    SCREEN_PACKAGES,
    install_project,
    install_system_packages,
    run,
)

if __name__ == "__main__":
    os.chdir(ROOT)
    install_system_packages(QT_PACKAGES + SCREEN_PACKAGES)
    install_project("qt", "test")
    run(BIN / "ruff", "check", ".")
    run(BIN / "ruff", "format", "--check", ".")
    run(BIN / "mypy")
    run(BIN / "lint-imports", "--no-logo")
    # A screen of their own keeps the user's mouse and focus out of the window tests.
    screen = ("xvfb-run", "-a", "-s", "-screen 0 1366x768x24") if sys.platform == "linux" else ()
    # Two of conftest.py's groups at a time, with half the cores each.
    os.environ.setdefault("OMP_NUM_THREADS", str(max((os.cpu_count() or 1) // 2, 1)))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start a hundred processes
    pytest = (
        BIN / "python",
        "-m",
        "pytest",
        "--numprocesses=2",
        "--dist=loadgroup",
        "--no-loadscope-reorder",
    )
    run(*screen, *pytest, *sys.argv[1:])
