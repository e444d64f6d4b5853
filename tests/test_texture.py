"""Local binary patterns, against a slow, independent calculation and scikit-image."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.feature import local_binary_pattern

from octcadx import lbp, read_volume
from support import noise


def plain_code(image, y, x, points, radius):
    def difference(row, column):
        row, column = min(max(row, 0), len(image) - 1), min(max(column, 0), len(image[0]) - 1)
        return int(image[row][column]) - int(image[y][x])

    bits = ""
    for p in range(points):
        row = y - radius * math.sin(2 * math.pi * p / points)
        column = x + radius * math.cos(2 * math.pi * p / points)
        value = sum(
            (1 - abs(row - r)) * (1 - abs(column - c)) * difference(r, c)
            for r in (math.floor(row), math.floor(row) + 1)
            for c in (math.floor(column), math.floor(column) + 1)
        )
        bits = ("1" if value > -1e-9 else "0") + bits
    return min(int(bits[turn:] + bits[:turn], 2) for turn in range(points))


def plain_lbp(image, points=32, radius=4):
    codes = [plain_code(image, y, x, points, radius) for y, x in np.ndindex(image.shape)]
    return np.reshape(codes, image.shape)


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=11), elements=st.integers(0, 3)),
    st.sampled_from([(32, 4), (32, 1), (8, 1), (31, 2.5), (5, 3), (1, 1)]),
)
def test_codes_match_wide_integer_arithmetic_where_ties_abound(image, circle):
    assert np.array_equal(lbp(image, *circle), plain_lbp(image, *circle))


def test_codes_match_wide_integer_arithmetic_on_a_retinal_scan(shared):
    image = read_volume(shared / "retina/CNV/CNV-1016042-1.jpeg").frames[0, 200:240, 200:240]
    assert np.array_equal(lbp(image), plain_lbp(image))


@pytest.mark.parametrize("points", [8, 24, 31])
def test_a_frame_split_over_threads_matches_scikit_image_ties_aside(points):
    image = np.random.default_rng(0).integers(0, 60_000, (400, 300), dtype=np.uint16)
    theirs = local_binary_pattern(image, points, 4, "ror")
    assert (lbp(image, points) != theirs)[5:-5, 5:-5].mean() < 1e-3


@pytest.mark.parametrize("level", [0, 7, 0.1, -3e9, 1e-30])
def test_a_flat_region_gives_all_ones(level):
    codes = lbp(np.full((9, 12), level))
    assert codes.dtype == np.uint32
    assert (codes == 2**32 - 1).all()


def test_bit_depth_and_offset_do_not_change_the_codes():
    image = noise(1, (60, 70)) // 32
    for same in (image * np.uint16(257), image / 255, image.astype(np.int16) - 1000):
        assert np.array_equal(lbp(same), lbp(image))


def test_several_threads_may_call_at_once():
    frames = noise(2, (8, 400, 400))
    with ThreadPoolExecutor(8) as threads:
        assert np.array_equal(list(threads.map(lbp, frames)), lbp(frames))


@pytest.mark.parametrize(
    ("image", "options"),
    [(np.zeros(5), {}), (np.full((3, 3), np.nan), {}), (np.zeros((3, 3)), {"points": 33})],
)
def test_bad_input_is_refused(image, options):
    with pytest.raises(ValueError, match="lbp"):
        lbp(image, **options)
