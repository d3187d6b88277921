"""A study's folder: what is planned, what is done, and the stored rows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
