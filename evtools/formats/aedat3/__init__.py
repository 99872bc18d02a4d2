"""AEDAT 3.1 and 3.0, as cAER writes them."""

from evtools.formats.aedat3.reader import Aedat3Reader

__all__ = ["Aedat3Reader"]
