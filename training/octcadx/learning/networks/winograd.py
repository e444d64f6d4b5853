"""3 × 3 convolutions with a quarter of the multiplications, for CPUs: Winograd's F(4 × 4, 3 × 3).

The matrices are those of Lavin and Gray, arXiv 1509.09308. torch has this only for GPUs.
"""

import math
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from octcadx.learning.cores import map_on_cores
from octcadx.learning.networks.winograd_kernels import Float32Array, gather, scatter

_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_OUTPUT = np.zeros((6, 6), np.float32)
_OUTPUT[:5, :4], _OUTPUT[5, 3] = np.vander([0, 1, -1, 2, -2], 4, increasing=True), 1
_SIDE = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_FILTER = torch.from_numpy(np.kron(_SIDE, _SIDE).astype(np.float32))
# Enough tiles for a fast matrix product, and few enough to stay in the CPU's cache.
_TILES_AT_ONCE = 128
_MIN_CHANNELS, _MIN_TILES = 64, 16
# In training the weights must be transformed again at each step, so more tiles are needed.
_MIN_TILES_IN_TRAINING = 96
# Each core takes whole images and keeps its own gradients. With more cores, torch is faster.
_MAX_CORES = 8
_scratch = threading.local()


def is_faster(weight: Tensor, maps: Tensor, min_tiles: int = _MIN_TILES) -> bool:
    """Return whether Winograd's method pays, for a convolution with a stride and padding of 1."""
    return (
        maps.is_cpu
        and maps.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= _MIN_CHANNELS
        and min(maps.shape[2:]) > 2
        and torch.get_num_threads() <= min(2 * len(maps), _MAX_CORES)
        and len(maps) * _tiles_in(_channels_last(maps)) >= min_tiles
    )


def transform_filters(weight: Tensor) -> Tensor:
    """Transform the weights: (outputs, inputs, 3, 3) → (36, outputs, inputs)."""
    return (_FILTER @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *weight.shape[:2])


def add_convolved(maps: Tensor, filters: Tensor, sums: Tensor) -> Tensor:
    """Add the convolution to `sums`, which is channels-last, in place."""
    images, results = _channels_last(maps).contiguous(), _channels_last(sums)

    def convolve(parts: list[slice]) -> None:
        for part in parts:
            products = _product(_tiles(images[part], _INPUT, 1), filters.mT)
            scatter(products, _OUTPUT, 0, results[part].numpy())

    map_on_cores(convolve, _slices_per_core(images))
    return sums


class WinogradConv2d(nn.Conv2d):
    """A Conv2d that uses Winograd's method whenever that is faster."""

    def forward(self, maps: Tensor) -> Tensor:
        faster = is_faster(self.weight, maps, _MIN_TILES_IN_TRAINING)
        result: Tensor = _Convolve.apply(maps, self.weight) if faster else super().forward(maps)
        return result + self.bias[:, None, None] if faster and self.bias is not None else result


def use_winograd(network: nn.Module) -> None:
    """Switch a network's plain 3 × 3 convolutions to Winograd's. Its state dict is unchanged."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.kernel_size == (3, 3) and layer.groups == 1:
            plain = layer.stride == layer.padding == layer.dilation == (1, 1)
            if plain and layer.padding_mode == "zeros":
                layer.__class__ = WinogradConv2d


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(maps, weight)
        shape = len(maps), len(weight), *maps.shape[2:]
        sums = torch.empty(shape, memory_format=torch.channels_last).zero_()
        return add_convolved(maps, transform_filters(weight), sums)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Tensor | None, Tensor | None]:
        (maps, weight), (for_maps, for_weight) = context.saved_tensors, context.needs_input_grad
        images, output_gradient = (
            _channels_last(tensor).contiguous() for tensor in (maps, gradients[0])
        )
        filters, maps_gradient = transform_filters(weight), torch.zeros_like(images)

        def backward_slices(parts: list[slice]) -> Tensor:
            total = torch.zeros_like(filters)
            for part in parts:
                tiles = _tiles(output_gradient[part], _OUTPUT, 0)
                if for_maps:
                    scatter(_product(tiles, filters), _INPUT, 1, maps_gradient[part].numpy())
                if for_weight:
                    total.baddbmm_(tiles.mT, _tiles(images[part], _INPUT, 1))
            return _FILTER.T @ total.view(36, -1)

        total = torch.stack(map_on_cores(backward_slices, _slices_per_core(images))).sum(dim=0)
        weight_gradient = torch.empty_like(weight).copy_(total.T.view(weight.shape))
        return maps_gradient.permute(
            0, 3, 1, 2
        ) if for_maps else None, weight_gradient if for_weight else None


def _channels_last(maps: Tensor) -> Tensor:
    return maps.detach().permute(0, 2, 3, 1)


def _tiles_in(images: Tensor) -> int:
    return -(-images.shape[1] // 4) * -(-images.shape[2] // 4)


def _tiles(images: Tensor, matrix: Float32Array, margin: int) -> Tensor:
    tiles = _buffer(f"tiles {margin}", 36, len(images) * _tiles_in(images), images.shape[3])
    gather(images.numpy(), matrix, margin, tiles.numpy())
    return tiles


def _product(tiles: Tensor, filters: Tensor) -> Float32Array:
    buffer = _buffer("product", *tiles.shape[:2], filters.shape[2])
    return torch.bmm(tiles, filters, out=buffer).numpy()


def _buffer(purpose: str, *shape: int) -> Tensor:
    """Return this thread's reusable buffer. Allocating one costs more than the arithmetic."""
    buffers, size = vars(_scratch), math.prod(shape)
    if len(buffers.get(purpose, ())) < size:
        buffers[purpose] = np.empty(size, np.float32)
    return torch.from_numpy(buffers[purpose][:size].reshape(shape))


def _slices_per_core(images: Tensor) -> list[list[slice]]:
    """Divide the images among the cores, and each core's images into small slices."""
    count, step = len(images), max(_TILES_AT_ONCE // _tiles_in(images), 1)
    cores = min(torch.get_num_threads(), count)
    edges = [(count * n // cores, count * (n + 1) // cores) for n in range(cores)]
    return [[slice(n, min(n + step, end)) for n in range(start, end, step)] for start, end in edges]
