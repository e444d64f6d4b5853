"""The engine behind napari-octcadx. For research use only."""

import lazy_loader

# Names load on first use, so that `import octcadx` costs neither torch nor numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
