"""The rejects file: one JSON line for each record that was not delivered."""

from rowlift.io.rejects.entries import Packed, pack
from rowlift.io.rejects.file import RejectsFile

__all__ = ["Packed", "RejectsFile", "pack"]
