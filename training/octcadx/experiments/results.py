"""The results of a comparison. They are plain dicts, ready for JSON, and name no patient."""

from typing import Any, Literal, TypedDict

from octcadx.evaluation.results import MetricName

type TrialMetric = MetricName | Literal["iou"]


class TrialMeasurements(TypedDict, total=False):
    """What a finished trial measured. It has only the metrics that suit its task."""

    accuracy: float | None
    two_way_accuracy: float | None
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None
    auc: float | None
    iou: float | None
    count: int
    """The number of test patches or volumes."""
    unread: int
    """The number of unreadable test patches, or of inadequate test volumes."""
    labels: int
    """The number of labels that the run had for training and validation."""
    published: bool
    """Whether the model descends from pretrained weights, such as ImageNet's."""
    weights: str
    """The starting weights: their source, or `custom`, `random` or `unverified`."""
    weights_sha256: str | None
    synthetic: bool


class ExperimentJobOutcome(TrialMeasurements, total=False):
    """What a job stores at its end: an `error`, a pre-training's `crops`, or a trial's outcome."""

    error: str
    crops: int
    backbone: str


class ExperimentArm(TypedDict):
    """The values on the grid's axes that define one arm of a comparison."""

    task: str
    backbone: str | None
    fraction: float
    """The share of the training patients who keep their labels."""
    method: str
    hidden_share: float | None
    """The share of each crop that pre-training masks."""


class TrialRecord(ExperimentArm, TrialMeasurements):
    """One fine-tuning run. If it failed, the error is left out, since that may name a file."""

    turn: tuple[int, int]
    """The run's fold and seed."""
    failed: bool


class MetricSummary(TypedDict):
    """The mean and standard deviation of a metric, over the `n` runs in which it is defined."""

    mean: float | None
    sd: float | None
    n: int


class ArmResult(ExperimentArm):
    """The results of one setting, over all its folds or repeats."""

    weights: str
    runs: int
    """The number of runs that finished."""
    failed: int
    figures: dict[str, MetricSummary]
    """A summary of each metric, and of the number of `labels`."""


class ArmTTests(ExperimentArm):
    """The t-tests of one arm against the grid's first method, on one metric."""

    figure: TrialMetric
    """The name of the metric."""
    n: int
    weights: str
    difference: float
    against: str
    against_hidden_share: float | None
    against_weights: str
    two_sample_p: float | None
    paired_p: float | None
    holm_p: float | None
    """The paired p value, adjusted for all the tests in the comparison."""


class ComparisonResults(TypedDict):
    """What `compare` and `run_comparison` return."""

    grid: dict[str, Any]
    """The options of the grid file, with their defaults filled in."""
    synthetic: bool
    left_out: int
    """The number of scans that were skipped, as possibly a test patient's or as missing."""
    runs: list[TrialRecord]
    arms: list[ArmResult]
    tests: list[ArmTTests]
    behind: bool
    """Whether the study has changed since the comparison took its snapshot."""
