"""Random views of tiles. Depth keeps its direction, since decay with depth marks the classes."""

import torch
from torch import Tensor
from torch.nn import functional

from octcadx.learning.examples import Batch

_TILT = 0.12
_ZOOM = 0.12
_SHIFT_ACROSS, _SHIFT_DOWN = 0.08, 0.1
_GAIN = 0.2


def augment(batch: Batch) -> Batch:
    """Mirror, tilt, zoom and shift each tile, and move its windows with it."""
    count, rows, columns = batch.tiles.shape

    def uniform(limit: float) -> Tensor:
        return ((torch.rand(count) * 2 - 1) * limit).to(batch.tiles.device)

    # A wide tile moves less across, so that its outer windows stay in sight.
    narrow = min(rows / columns, 1)
    mirror = torch.where(uniform(1) < 0, -1, 1)
    zoom, tilt = uniform(_ZOOM * narrow).exp(), uniform(_TILT * narrow)
    across, down = uniform(_SHIFT_ACROSS * narrow), uniform(_SHIFT_DOWN)
    cos, sin = zoom * tilt.cos(), zoom * tilt.sin()
    # From a place in the view to its place in the tile, both running from -1 to 1.
    to_tile = torch.stack(
        [cos * mirror, -sin * rows / columns, across, sin * mirror * columns / rows, cos, down], 1
    ).view(count, 2, 3)
    places = functional.affine_grid(to_tile, [count, 1, rows, columns], align_corners=False)
    views = functional.grid_sample(
        batch.tiles[:, None], places, padding_mode="reflection", align_corners=False
    )[:, 0]
    views = views * uniform(_GAIN).exp()[:, None, None] + uniform(_GAIN)[:, None, None]

    edges = (batch.spans * 2 - 1 - across[batch.owners, None]) / (cos * mirror)[batch.owners, None]
    spans = ((edges.sort(dim=1).values + 1) / 2).clamp(0, 1)
    return batch._replace(tiles=views, spans=spans)
