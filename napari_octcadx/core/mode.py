"""What the user is doing, and what the window allows meanwhile."""

from enum import Enum, Flag, auto


class ModeCapability(Flag):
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

    def allows(self, feature: ModeCapability) -> bool:
        return feature in _ALLOWED[self]


_BROWSING = ModeCapability.ARROW_KEYS | ModeCapability.BANNER | ModeCapability.SCAN_LIST
_ALLOWED = {
    Mode.NO_STUDY: _BROWSING | ModeCapability.HEAT_MATRIX,
    Mode.WORKLIST: ModeCapability.BACKLOG_SCORING,
    # A digit might be meant as a clock position, and suggestions must not sway a diagnosis.
    Mode.EXAM: ModeCapability.ARROW_KEYS
    | ModeCapability.BANNER
    | ModeCapability.HEAT_MATRIX
    | ModeCapability.BACKLOG_SCORING,
    Mode.LABEL: _BROWSING
    | ModeCapability.HEAT_MATRIX
    | ModeCapability.SUGGESTIONS
    | ModeCapability.LABEL_KEYS,
    # The digits and undo belong to the Mask layer.
    Mode.PAINT: _BROWSING | ModeCapability.HEAT_MATRIX | ModeCapability.SUGGESTIONS,
    Mode.TRAIN: _BROWSING | ModeCapability.LABEL_KEYS,
    Mode.MODELS: _BROWSING | ModeCapability.LABEL_KEYS,
    # A test label that is changed on seeing the model's answer would flatter the model.
    Mode.EVALUATION: ModeCapability.BANNER,
    Mode.READER_STUDY: ModeCapability(0),
}
