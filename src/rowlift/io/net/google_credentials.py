"""Google's credentials of every kind, through Google's own library."""

from __future__ import annotations

from typing import Any


def load(key: dict[str, Any] | None) -> tuple[Any, str | None]:
    """With their project. `key` is a credentials file's content, or None for the default ones.

    Raises ValueError for a key that is not whole, and GoogleAuthError if there are no defaults.
    """
    import google.auth
    from google.auth import aws, identity_pool
    from google.oauth2 import service_account

    # Given scopes, the library would also ask Google for the project of an external account.
    if key is None:
        return google.auth.default()
    read: Any = service_account.Credentials.from_service_account_info
    if key.get("type") == "external_account":
        on_aws = ":aws:" in str(key.get("subject_token_type"))
        read = (aws if on_aws else identity_pool).Credentials.from_info
    try:
        return read(key), key.get("project_id")
    # The library's own errors may quote the key.
    except Exception:
        raise ValueError("service_account is not a whole key of a service account") from None
