"""The folder that holds the cached results of functions."""

import os

from rowlift.catalog.paths import shown
from rowlift.io.store.folder import make_folder
from rowlift.model.errors import Place, RunError


def make_cache_folder(path: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        make_folder(path)
    except OSError as error:
        cause = f"cannot make the folder for the cache: {error.strerror}"
        raise RunError(cause, "name another with --state", Place(shown(path))) from None
