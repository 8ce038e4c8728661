"""The admin token, and the short-lived passes that stand for it in a browser."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
import time

from rowlift.model.errors import PipelineError, Place, RunError

TOKEN_VARIABLE = "ROWLIFT_TOKEN"
TOKEN_PREFIX = "rlt_"

_MOST_PASSES = 1000


def admin_token(store_folder: str) -> tuple[str, str]:
    """The token and where it is kept. The caller holds the folder's lock."""
    if token := os.environ.get(TOKEN_VARIABLE):
        return _checked(token, TOKEN_VARIABLE), TOKEN_VARIABLE
    path = os.path.join(store_folder, "token")
    try:
        if not os.path.exists(path):
            _make_token(path)
        if os.stat(path).st_mode & 0o077:
            os.chmod(path, 0o600)
        with open(path, encoding="latin-1") as file:
            return _checked(file.read(), path), path
    except OSError as error:
        raise RunError(
            f"cannot keep the admin token: {error.strerror}",
            f"check the file's permissions and the disk's space, or set {TOKEN_VARIABLE}",
            Place(path),
        ) from None


def _make_token(path: str) -> None:
    draft = path + ".new"
    with open(os.open(draft, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600), "w") as file:
        file.write(f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}\n")
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)


def _checked(text: str, source: str) -> str:
    if not re.fullmatch("[!-~]+", token := text.strip()):
        raise PipelineError(
            "the admin token is empty, or has characters that a header cannot carry",
            "use ASCII with no spaces, or remove it and one will be made",
            Place(source),
        )
    return token


class Passes:
    """Random tokens that expire. They are kept hashed, and end with the process."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self._ends: dict[bytes, float] = {}

    def issue(self) -> str:
        if len(self._ends) >= _MOST_PASSES:
            del self._ends[next(iter(self._ends))]
        text = secrets.token_urlsafe(32)
        self._ends[_digest(text)] = time.time() + self.seconds
        return text

    def holds(self, text: str) -> bool:
        return self._ends.get(_digest(text), 0) > time.time()

    def end(self, text: str) -> bool:
        """Revoke a pass, and say whether it was still valid."""
        return self._ends.pop(_digest(text), 0) > time.time()


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
