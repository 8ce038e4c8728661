"""Folders of parts, on disk and in object stores. `sink.py` says how the modules fit together."""
