"""Scanners, which show the same tissue with other pixel sizes, noise and grey scales."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from .fields import ByteImage
from .plan import COLUMNS, ROWS

PIXEL_SIZE_UM = 2.5
_STREAM = 2027


@dataclass(frozen=True)
class Scanner:
    """How a device samples and displays a frame. The defaults are device 0."""

    pixel_size: tuple[float, float] = (PIXEL_SIZE_UM, PIXEL_SIZE_UM)
    """A pixel's height and width, in micrometres."""
    blur: float = 0
    """The SD of a Gaussian filter, in pixels."""
    noise: float = 0
    """The SD of added noise, in grey levels."""
    black_level: float = 0
    """The grey level that no signal is shown as. Below 0, faint signal is cut off."""
    gamma: float = 1
    jpeg_quality: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of a frame. Every device sees the same field."""
        down, across = (PIXEL_SIZE_UM / size for size in self.pixel_size)
        return round(ROWS * down), round(COLUMNS * across)

    def sample(self, image: ByteImage, smooth: bool = False) -> ByteImage:
        """Resample an image from the pixels of device 0 to this device's."""
        method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        return np.asarray(Image.fromarray(image).resize(self.shape[::-1], method))

    def display(self, rng: np.random.Generator, pixels: ByteImage) -> ByteImage:
        """Apply the device's filter, noise, grey scale and compression."""
        if self == Scanner():
            return pixels
        grey = gaussian_filter(pixels.astype(np.float32), self.blur)
        grey += self.noise * rng.standard_normal(grey.shape, np.float32)
        grey = self.black_level + (255 - self.black_level) * (grey / 255).clip(0, 1) ** self.gamma
        shown: ByteImage = grey.clip(0, 255).astype(np.uint8)
        if self.jpeg_quality is None:
            return shown
        compressed = io.BytesIO()
        Image.fromarray(shown).save(compressed, "JPEG", quality=self.jpeg_quality)
        return np.asarray(Image.open(compressed))


def numbered_scanner(device: int) -> Scanner:
    """Return the scanner with this number, which is the same for every seed."""
    if device == 0:
        return Scanner()
    rng = np.random.default_rng((_STREAM, device))

    def different(least: float, most: float) -> float:
        return float(rng.choice((-1, 1)) * rng.uniform(least, most))

    down, across = (round(PIXEL_SIZE_UM * 2 ** different(0.1, 0.45), 2) for _ in range(2))
    return Scanner(
        pixel_size=(down, across),
        blur=rng.uniform(0, 1.2),
        noise=rng.uniform(0, 22),
        black_level=different(8, 35),
        gamma=2 ** different(0.15, 0.55),
        jpeg_quality=int(rng.integers(30, 90)) if rng.random() < 0.5 else None,
    )
