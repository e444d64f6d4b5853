"""The forms that choose a second disk, and restore from one."""

from pathlib import Path

from magicgui.widgets import FileEdit
from platformdirs import user_documents_path
from qtpy.QtWidgets import QWidget

from napari_octcadx.core.backup_controller import BackupController
from napari_octcadx.widgets.dialogs import FormDialog
from napari_octcadx.widgets.parts import folder_edit, text
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop

_WHAT_IS_COPIED = tr_noop(
    "Each change, the models and the watched folder's scans are also copied here. "
    "Leave it empty to stop."
)


class SecondDiskDialog(FormDialog):
    def __init__(self, parent: QWidget, controller: BackupController) -> None:
        folder = folder_edit()
        folder.line_edit.value = str(controller.second_disk or "")
        rows = {tr("Folder"): folder.native, "": text(tr(_WHAT_IS_COPIED))}
        super().__init__(parent, tr("Second disk"), rows)
        self.folder, self._controller = folder, controller

    def _submit(self) -> None:
        typed = self.folder.line_edit.value.strip()
        self._controller.set_second_disk(_full_path(self.folder) if typed else None)


class RestoreDialog(FormDialog):
    def __init__(self, parent: QWidget, controller: BackupController) -> None:
        source, folder = folder_edit(), folder_edit(value=user_documents_path() / tr("OCT study"))
        source.line_edit.value = str(controller.second_disk or "")
        rows = {
            tr("Second disk"): source.native,
            tr("Restore into"): folder.native,
            "": text(tr("Restore into the damaged study's folder, or into a new one.")),
        }
        super().__init__(parent, tr("Restore from a second disk"), rows)
        self.source, self.folder, self._controller = source, folder, controller

    def _submit(self) -> None:
        self._controller.restore(_full_path(self.folder), _full_path(self.source))


def _full_path(field: FileEdit) -> Path:
    path = Path(field.line_edit.value.strip()).expanduser()
    if not path.is_absolute():
        raise UserError(tr("Choose a folder, or type its full path."))
    return path
