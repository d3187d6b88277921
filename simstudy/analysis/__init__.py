"""Summaries of stored rows, as tidy frames. Nothing here refits a model, except the planners."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
