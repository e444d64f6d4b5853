"""Permissions of new files and folders, which never grant more access than their parent folder.

Windows does this by itself, since new files inherit their folder's access list.
"""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_GROUP, _OTHERS, _OWNER = stat.S_IRWXG, stat.S_IRWXO, stat.S_IRWXU
_NOT_EXECUTABLE = 0o666


def file_mode(folder: Path) -> int:
    return (folder.stat().st_mode | _OWNER) & _NOT_EXECUTABLE


def create_file(file: Path) -> BinaryIO:
    """Create or empty a file, with its folder's permissions, and open it for writing."""
    mode = file_mode(file.parent)
    stream = open(file, "wb", opener=lambda path, flags: os.open(path, flags, mode))  # noqa: SIM115
    _share_with_group(file, file.parent, mode & _GROUP)
    return stream


def make_folder(folder: Path, like: Path | None = None) -> None:
    """Make a folder and its parents. Each gets the permissions of its parent, or of `like`."""
    if folder.is_dir():
        return
    if not folder.parent.exists() and folder.parent != folder:
        make_folder(folder.parent)
    like = like or folder.parent
    # Python takes 0o700 on Windows as an order to drop the inherited access list.
    mode = 0o777 if sys.platform == "win32" else like.stat().st_mode & 0o777 | _OWNER
    folder.mkdir(mode, exist_ok=True)
    _share_with_group(folder, like, mode & _GROUP | stat.S_ISGID)  # new files inherit the group


def make_study_folder(folder: Path) -> None:
    """Close a new or empty folder to other users, unless it was set up for them."""
    make_folder(folder)
    mode = stat.S_IMODE(folder.stat().st_mode)
    if sys.platform != "win32" and mode & stat.S_IROTH and not mode & stat.S_IWOTH:
        closed = _OTHERS if _is_shared(folder) else _OTHERS | _GROUP
        with suppress(OSError):  # another user owns it, or its disk has no permissions
            if not any(folder.iterdir()):
                folder.chmod(mode & ~closed)


def restrict_to(folder: Path, paths: Iterable[Path]) -> None:
    """Remove from each path the permissions that `folder` denies to the group and to others."""
    withheld = (_GROUP | _OTHERS) & ~folder.stat().st_mode
    for path in paths if sys.platform != "win32" else ():
        with suppress(OSError):  # the path is absent, or another user owns it
            mode = path.lstat().st_mode
            if mode & withheld and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~withheld)


def create_private_file(file: Path) -> bool:
    """Make an empty file that only its owner may open. Return False if the disk cannot do that."""
    file.touch(0o600, exist_ok=False)
    if sys.platform != "win32":
        return not file.stat().st_mode & (_GROUP | _OTHERS)
    else:
        import ctypes

        security, descriptor, access_list = ctypes.windll.advapi32, ctypes.c_void_p(), 4
        # Nothing inherited; full access for the system, the administrators and the owner.
        rights = "D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;OW)"
        parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
        done = parse(rights, 1, ctypes.byref(descriptor), None) and security.SetFileSecurityW(
            str(file), access_list, descriptor
        )
        ctypes.windll.kernel32.LocalFree(descriptor)
        # FAT and exFAT accept an access list, and store none.
        root, flags, keeps_lists = ctypes.create_unicode_buffer(1024), ctypes.c_ulong(), 8
        ctypes.windll.kernel32.GetVolumePathNameW(str(file), root, len(root))
        ctypes.windll.kernel32.GetVolumeInformationW(
            root, None, 0, None, None, ctypes.byref(flags), None, 0
        )
        return bool(done and flags.value & keeps_lists)


def _is_shared(folder: Path) -> bool:
    """Whether a group works in the folder together. In a sticky one, such as /tmp, it does not."""
    return folder.stat().st_mode & (stat.S_IWGRP | stat.S_ISVTX) == stat.S_IWGRP


def _share_with_group(path: Path, folder: Path, added: int) -> None:
    """In a group's folder, one member's umask must not lock the others out."""
    if sys.platform != "win32" and _is_shared(folder):
        with suppress(OSError):
            os.chown(path, -1, folder.stat().st_gid)
            path.chmod(stat.S_IMODE(path.stat().st_mode) | added)
