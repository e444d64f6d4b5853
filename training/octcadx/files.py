"""Writing a file so that a kill or a power cut leaves it whole, or as it was."""

import os
from pathlib import Path


def write_whole(file: Path, content: bytes) -> None:
    draft = file.with_name(f"{file.name}.draft")
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
