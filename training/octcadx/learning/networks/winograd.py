"""3 × 3 convolutions with a quarter of the multiplications, for CPUs: Winograd's F(4 × 4, 3 × 3).

The matrices are those of Lavin and Gray, arXiv 1509.09308. torch's own is for GPUs.
"""

import math
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from octcadx.learning.cores import on_each_core
from octcadx.learning.networks.winograd_kernels import Floats, gather, scatter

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
# Enough for a quick matrix product, and few enough to stay in the cache.
_TILES_AT_ONCE = 128
_FEWEST_CHANNELS, _FEWEST_TILES = 64, 16
# While the weights change, each step must pay for transforming them.
_FEWEST_TILES_IN_TRAINING = 96
# A core takes whole images, and keeps gradients of its own. torch's way suits many cores better.
_MOST_CORES = 8
_scratch = threading.local()


def suits(weight: Tensor, maps: Tensor, fewest_tiles: int = _FEWEST_TILES) -> bool:
    """For a convolution with a stride and a padding of 1."""
    return (
        maps.is_cpu
        and maps.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and min(weight.shape[:2]) >= _FEWEST_CHANNELS
        and min(maps.shape[2:]) > 2
        and torch.get_num_threads() <= min(2 * len(maps), _MOST_CORES)
        and len(maps) * _tiles_in(_channels_last(maps)) >= fewest_tiles
    )


def filters_of(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) → (36, outputs, inputs)"""
    return (_FILTER @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *weight.shape[:2])


def add_convolved(maps: Tensor, filters: Tensor, sums: Tensor) -> Tensor:
    """Add the convolution to `sums`, which is channels-last, in place."""
    images, results = _channels_last(maps).contiguous(), _channels_last(sums)

    def convolve(parts: list[slice]) -> None:
        for some in parts:
            products = _product(_tiles(images[some], _INPUT, 1), filters.mT)
            scatter(products, _OUTPUT, 0, results[some].numpy())

    on_each_core(convolve, _shares(images))
    return sums


class WinogradConv2d(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        quick = suits(self.weight, maps, _FEWEST_TILES_IN_TRAINING)
        result: Tensor = _Convolve.apply(maps, self.weight) if quick else super().forward(maps)
        return result + self.bias[:, None, None] if quick and self.bias is not None else result


def use_winograd(network: nn.Module) -> None:
    """Its tensors keep their names and meaning."""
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
        return add_convolved(maps, filters_of(weight), sums)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Tensor | None, Tensor | None]:
        (maps, weight), (for_maps, for_weight) = context.saved_tensors, context.needs_input_grad
        images, given = (_channels_last(one).contiguous() for one in (maps, gradients[0]))
        filters, back = filters_of(weight), torch.zeros_like(images)

        def pass_back(parts: list[slice]) -> Tensor:
            total = torch.zeros_like(filters)
            for some in parts:
                tiles = _tiles(given[some], _OUTPUT, 0)
                if for_maps:
                    scatter(_product(tiles, filters), _INPUT, 1, back[some].numpy())
                if for_weight:
                    total.baddbmm_(tiles.mT, _tiles(images[some], _INPUT, 1))
            return _FILTER.T @ total.view(36, -1)

        total = torch.stack(on_each_core(pass_back, _shares(images))).sum(dim=0)
        of_weight = torch.empty_like(weight).copy_(total.T.view(weight.shape))
        return back.permute(0, 3, 1, 2) if for_maps else None, of_weight if for_weight else None


def _channels_last(maps: Tensor) -> Tensor:
    return maps.detach().permute(0, 2, 3, 1)


def _tiles_in(images: Tensor) -> int:
    return -(-images.shape[1] // 4) * -(-images.shape[2] // 4)


def _tiles(images: Tensor, matrix: Floats, margin: int) -> Tensor:
    tiles = _room(f"tiles {margin}", 36, len(images) * _tiles_in(images), images.shape[3])
    gather(images.numpy(), matrix, margin, tiles.numpy())
    return tiles


def _product(tiles: Tensor, filters: Tensor) -> Floats:
    room = _room("product", *tiles.shape[:2], filters.shape[2])
    return torch.bmm(tiles, filters, out=room).numpy()


def _room(purpose: str, *shape: int) -> Tensor:
    """This thread's own memory, used again and again, since getting it costs more than the sums."""
    rooms, size = vars(_scratch), math.prod(shape)
    if len(rooms.get(purpose, ())) < size:
        rooms[purpose] = np.empty(size, np.float32)
    return torch.from_numpy(rooms[purpose][:size].reshape(shape))


def _shares(images: Tensor) -> list[list[slice]]:
    """For each core, its images, a few at a time."""
    count, step = len(images), max(_TILES_AT_ONCE // _tiles_in(images), 1)
    cores = min(torch.get_num_threads(), count)
    edges = [(count * n // cores, count * (n + 1) // cores) for n in range(cores)]
    return [[slice(n, min(n + step, end)) for n in range(start, end, step)] for start, end in edges]
