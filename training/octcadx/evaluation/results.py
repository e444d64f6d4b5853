"""The results of an evaluation. They are plain dicts, ready for JSON, and name no patient.

Every metric is a fraction from 0 to 1, or None where it is undefined. High-risk is the positive
class.
"""

from typing import Any, Literal, NotRequired, TypedDict

type MetricName = Literal[
    "accuracy", "two_way_accuracy", "sensitivity", "specificity", "ppv", "npv", "auc"
]
type Level = Literal["patch", "volume", "patient"]
type Intervals = dict[str, list[float] | None]
"""The lower and upper end of each metric's 95% confidence interval, by the metric's name."""
type RocCurve = list[tuple[float, float]]
"""Points of (1 - specificity, sensitivity)."""


class Metrics(TypedDict):
    """How well a model or a reader classified some cases."""

    count: int
    """The number of cases."""
    accuracy: NotRequired[float | None]
    """Accuracy over all classes. Only patches have it."""
    two_way_accuracy: float | None
    """Accuracy in telling high-risk from low-risk."""
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None
    auc: NotRequired[float | None]
    intervals: NotRequired[Intervals]
    """Exact (Clopper-Pearson) intervals, which treat the cases as independent."""
    bootstrap: NotRequired[Intervals]
    """Intervals from resampling patients."""
    two_way_confusion: NotRequired[list[list[int]]]
    """[[TN, FP], [FN, TP]]"""
    confusion: NotRequired[list[list[int]]]
    """A row for each true class, and a column for each predicted class."""
    roc: NotRequired[RocCurve | None]


class Calibration(TypedDict):
    """How well the predicted risks match the observed share of high-risk patches."""

    bins: list[tuple[float, float, int]]
    """For each tenth of risk that has patches: their mean risk, high-risk share and number."""
    expected_error: float
    """The expected calibration error."""
    brier: float


class PatchMetrics(Metrics):
    """Metrics for the labelled patches that the model could read."""

    unreadable: int
    """The number of labelled patches that could not be read. No metric includes them."""
    unreadable_high_risk: int
    calibration: Calibration | None


class VerdictMetrics(Metrics):
    """Metrics for volumes or patients. Only the verdict `high-risk` counts as positive."""

    inadequate: NotRequired[int]
    """The number of inadequate volumes."""
    incomplete: NotRequired[int]
    """The number of incomplete exams."""
    verdicts_by_pathology: dict[str, dict[str, int]]
    """How many cases with `high-risk` and with `low-risk` pathology got each verdict."""


class MetricsByLevel(TypedDict):
    """Metrics for one hospital's patches, volumes and patients."""

    patch: PatchMetrics
    volume: VerdictMetrics
    patient: VerdictMetrics


class VoterComparison(TypedDict, total=False):
    """The cross rule and the trained voter, on the same volumes."""

    cross: Metrics
    trained: Metrics
    mcnemar_p: float | None


class ReaderMetrics(Metrics):
    """One reader's metrics, on the items that the reader has answered."""

    median_seconds: float


class PairAgreement(TypedDict):
    """Cohen's kappa for two readers, on the items that both have answered."""

    readers: list[str]
    kappa: float | None


class ReaderStudyReport(TypedDict):
    """The readers of a reader study beside the model, on the same items."""

    name: str
    level: str
    """`patches` or `volumes`."""
    items: int
    choices: list[str]
    readers: dict[str, ReaderMetrics]
    """The keys are `Reader 1`, `Reader 2` and so on, never the readers' names."""
    average: Metrics | None
    """The mean over the readers who have finished, if two or more have."""
    consensus: Metrics | None
    unsettled: int
    """The number of disputed items with no agreed answer. The consensus leaves them out."""
    model: Metrics
    model_on_consensus: Metrics | None
    """The model on the items that have a consensus, if only some items have one."""
    kappa: list[PairAgreement]
    fleiss_kappa: float | None


class SegmentationMetrics(TypedDict):
    """Intersection over union, pooled over the frames that have a mask."""

    frames: int
    iou: float | None
    """The mean over the regions, without the background."""
    iou_by_region: dict[int, float]


class EvaluationReport(TypedDict):
    """What `evaluate` returns.

    Of the optional keys, a segmentation model has only `segmentation`, and a classifier has all
    the others.
    """

    model: str
    synthetic: bool
    """Whether any test scan, or any scan that the model was trained on, is synthetic."""
    patients: int
    failures: list[str]
    """A message for each scan that could not be scored, with its number but not its file."""
    external: bool
    segmentation: NotRequired[SegmentationMetrics]
    patch: NotRequired[PatchMetrics]
    volume: NotRequired[VerdictMetrics]
    patient: NotRequired[VerdictMetrics]
    """A patient counts once for each visit."""
    classes: NotRequired[list[str]]
    high_risk: NotRequired[list[str]]
    rule: NotRequired[dict[str, Any]]
    """The fields of the `VotingRule` that gave the verdicts."""
    sites: NotRequired[dict[str, MetricsByLevel]]
    """The metrics of each hospital. Empty unless there are several hospitals."""
    voters: NotRequired[VoterComparison]
    """Empty unless the model has been tuned."""
    reader_studies: NotRequired[list[ReaderStudyReport]]
    reader_studies_left_out: NotRequired[list[str]]
    """The names of reader studies that have scans which are no longer in the test split."""
