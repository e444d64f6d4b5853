"""Set-up shared by the demo and the tests. It needs nothing but Python's standard library."""

import ctypes.util
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON_VERSION = (ROOT / ".python-version").read_text("utf-8").strip()

_TESTS = r"site-packages.*[\\/]_?tests[\\/]"
_XCB = (
    "cursor0 glx0 icccm4 image0 keysyms1 randr0 render-util0 shape0 shm0 sync1 util1 xfixes0 xkb1"
)
QT_PACKAGES = [
    *("libgl1", "libegl1", "libgl1-mesa-dri", "libglx-mesa0", "libdbus-1-3", "libfontconfig1"),
    *("libglib2.0-0", "libx11-xcb1", "libxkbcommon-x11-0", "fonts-dejavu-core"),
    *(f"libxcb-{name}" for name in _XCB.split()),
]
SCREEN_PACKAGES = ["xvfb", "xauth"]


def run(*command: object, env: dict[str, str] | None = None) -> None:
    if status := subprocess.run([str(part) for part in command], env=env, check=False).returncode:
        sys.exit(status)


def _is_project_python(command: list[object]) -> bool:
    program, *options = map(str, command)
    if not (found := shutil.which(program)):
        return False
    said = subprocess.run([found, *options, "-V"], capture_output=True, text=True, check=False)
    return said.stdout.startswith(f"Python {PYTHON_VERSION}.")


def _project_python() -> list[object]:
    """The command for the Python that `.python-version` names, whichever one runs this script."""
    commands = [sys.executable], [f"python{PYTHON_VERSION}"], ["py", f"-{PYTHON_VERSION}"]
    for command in filter(_is_project_python, commands):
        return command
    sys.exit(
        f"napari-octcadx needs Python {PYTHON_VERSION}. "
        "Install it from https://www.python.org/downloads/, and run this script again."
    )


def install_project(*extras: str) -> None:
    """Make `.venv` and install the project in it, unless that is done and nothing has changed."""
    names = ("pyproject.toml", "napari.yaml", ".python-version")
    recipe = b"".join((ROOT / name).read_bytes() for name in names)
    digest = hashlib.sha256(recipe).hexdigest()
    stamps = [VENV / f"installed-{extra}" for extra in extras]
    if all(stamp.is_file() and stamp.read_text() == digest for stamp in stamps):
        return
    if not _is_project_python([BIN / "python"]):
        run(*_project_python(), "-m", "venv", "--clear", VENV)
    elif not shutil.which("pip", path=BIN):  # an earlier attempt stopped, or uv made it
        run(BIN / "python", "-m", "ensurepip", "--default-pip")
    project = f"{ROOT}[{','.join(extras)}]"
    run(BIN / "python", "-m", "pip", "install", "--no-compile", "--editable", project)
    # On all cores, where pip would use one. Some libraries' templates do not compile.
    subprocess.run(
        [BIN / "python", "-m", "compileall", "-qq", "-j0", "-x", _TESTS, VENV], check=False
    )
    for stamp in stamps:
        stamp.write_text(digest)


def install_system_packages(packages: list[str]) -> None:
    """On Linux, install what is missing if we are root, or else give the line that does."""
    if sys.platform != "linux":
        return
    if not shutil.which("apt-get"):
        if not ctypes.util.find_library("xcb-cursor"):
            sys.exit(f"Install your system's equivalents of: {' '.join(packages)}")
        return
    # What a package provides counts too: newer systems rename some, such as libglib2.0-0t64.
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    installed = " ".join(line for line in lines if line.startswith("installed "))
    missing = sorted(set(packages) - set(installed.replace(",", " ").split()))
    if not missing:
        return
    if os.geteuid() != 0:
        line = f"sudo apt-get update && sudo apt-get install -y {' '.join(missing)}"
        sys.exit(f"Some system libraries are missing. Run this, then try again:\n\n    {line}\n")
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "update", env=quiet)
    run("apt-get", "install", "-y", "--no-install-recommends", *missing, env=quiet)
