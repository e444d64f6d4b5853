"""What the user is doing, and what the window allows meanwhile."""

from enum import Enum, Flag, auto


class Feature(Flag):
    """Something that only some modes allow."""

    LABEL_KEYS = auto()
    ARROW_KEYS = auto()
    """The arrows, Page Up and Page Down move through patches and scans, and not through a list."""
    HEAT_MATRIX = auto()
    SUGGESTIONS = auto()
    BANNER = auto()
    SCAN_LIST = auto()
    BACKLOG_SCORING = auto()
    """Every unscored exam is scored in the background, which slows everything else."""


class Mode(Enum):
    """What the window is being used for. Most modes are a tab of the panel."""

    NO_STUDY = auto()
    WORKLIST = auto()
    EXAM = auto()
    LABEL = auto()
    PAINT = auto()
    TRAIN = auto()
    MODELS = auto()
    EVALUATION = auto()
    READER_STUDY = auto()

    def allows(self, feature: Feature) -> bool:
        return feature in _ALLOWED[self]


_BROWSING = Feature.ARROW_KEYS | Feature.BANNER | Feature.SCAN_LIST
_ALLOWED = {
    Mode.NO_STUDY: _BROWSING | Feature.HEAT_MATRIX,
    Mode.WORKLIST: Feature.BACKLOG_SCORING,
    # A digit might be meant as a clock position, and suggestions must not sway a diagnosis.
    Mode.EXAM: Feature.ARROW_KEYS | Feature.BANNER | Feature.HEAT_MATRIX | Feature.BACKLOG_SCORING,
    Mode.LABEL: _BROWSING | Feature.HEAT_MATRIX | Feature.SUGGESTIONS | Feature.LABEL_KEYS,
    # The digits and undo belong to the Mask layer.
    Mode.PAINT: _BROWSING | Feature.HEAT_MATRIX | Feature.SUGGESTIONS,
    Mode.TRAIN: _BROWSING | Feature.LABEL_KEYS,
    Mode.MODELS: _BROWSING | Feature.LABEL_KEYS,
    # A test label that is changed on seeing the model's answer would flatter the model.
    Mode.EVALUATION: Feature.BANNER,
    Mode.READER_STUDY: Feature(0),
}
