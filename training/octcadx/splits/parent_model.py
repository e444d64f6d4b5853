"""The model that a run starts from, checked for leaks."""

from octcadx.runs.config import RunConfig
from octcadx.splits.leakage import require_no_leakage
from octcadx.study.models import Model
from octcadx.study.study import Study


def parent_model(study: Study, config: RunConfig) -> Model | None:
    """Return the run's parent, if any. A parent that has seen a test patient is refused."""
    if config.parent is None:
        return None
    parent = study.models.get(config.parent)
    require_no_leakage(study, parent)
    return parent
