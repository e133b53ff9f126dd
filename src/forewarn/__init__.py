"""Forewarn predicts which machines will fail, and decides whether a new model should be deployed.

`__init__.pyi` lists the public names. Each is imported on first use, so that `forewarn --help` and the
pipeline steps start quickly.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
