"""Install what is needed, and run the demo. Arguments go to `octcadx demo`."""

import sys

from environment import BIN, QT_PACKAGES, install_project, install_system_packages, run

if __name__ == "__main__":
    if "--no-window" not in sys.argv:
        install_system_packages(QT_PACKAGES)
    install_project("qt")
    run(BIN / "python", "-m", "octcadx", "demo", *sys.argv[1:])
