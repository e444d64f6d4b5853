"""Temperature scaling, so that a risk of 0.8 means about four in five."""

from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy

_RANGE = (0.25, 4.0)


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """Return the divisor of the logits that best predicts the validation labels."""
    # Without label smoothing, a few correct predictions would make the model certain.
    smoothing = 1 / (len(targets) + 2)

    def loss(temperature: float) -> float:
        return float(
            cross_entropy(logits.double() / temperature, targets, label_smoothing=smoothing)
        )

    return float(minimize_scalar(loss, bounds=_RANGE, method="bounded").x)
