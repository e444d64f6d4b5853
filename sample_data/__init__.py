"""A simulator of cervical OCT: synthetic scans as a device writes them, with their truth."""

from .dataset import simulate, write_sample
from .plan import CLASSES

__all__ = ["CLASSES", "simulate", "write_sample"]
