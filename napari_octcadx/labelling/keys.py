"""The label keys: which key does what, and the legend that lists them."""

from collections.abc import Callable
from functools import partial

from napari_octcadx.core.scan_view import ScanViewState
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.label_controller import LabelController
from octcadx.language import tr
from octcadx.study.settings import Settings

CLEAR, UNDO, REDO = "0", "Ctrl+Z", "Ctrl+Shift+Z"
ACCEPT, FRAME, REST, QUEUE, GALLERY = "A", "F", "R", "Q", "G"


def answer_keys(settings: Settings) -> dict[str, str]:
    """The key of each answer. Classes after the ninth have a button but no key."""
    return dict(zip(settings.classes, "123456789", strict=False)) | {"unsure": "U", "unusable": "N"}


def press_answer(labelling: LabelController, gallery: GalleryController, answer: str) -> None:
    """Label the selection or, while the gallery has a page to label, choose the page's class."""
    if gallery.takes_class_keys:
        gallery.set_answer(answer)
    else:
        labelling.label(answer)


def label_keys(
    view: ScanViewState, labelling: LabelController, gallery: GalleryController
) -> dict[str, Callable[[], object]]:
    return {
        **{
            key: partial(press_answer, labelling, gallery, answer)
            for answer, key in answer_keys(view.settings).items()
        },
        CLEAR: partial(labelling.label, None),
        ACCEPT: labelling.accept_suggestions,
        UNDO: labelling.undo,
        REDO: labelling.redo,
        FRAME: view.selection.select_frame,
        REST: labelling.select_unlabelled,
        QUEUE: labelling.navigator.skip,
        GALLERY: gallery.toggle,
    }


def legend(gallery: GalleryController) -> str:
    if gallery.takes_class_keys:
        return tr(
            "Click a thumbnail: deselect it · Right-click: open it\n"
            "Class keys: choose the page's class · Enter: label it · {key}: close",
            key=GALLERY,
        )
    return tr(
        "Arrows: move · Shift: extend · {frame}: whole frame · {rest}: unlabelled\n"
        "{accept}: accept suggestions · {queue}: next in queue · PgUp, PgDn: scans",
        frame=FRAME,
        rest=REST,
        accept=ACCEPT,
        queue=QUEUE,
    )
