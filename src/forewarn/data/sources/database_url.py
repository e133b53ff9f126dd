"""Recognize database URLs among data locations, and keep their credentials out of output."""

import re

from forewarn.core.errors import InputError
from forewarn.core.redaction import redact_url

SQL_PASSWORD_VARIABLE = "FOREWARN_SQL_PASSWORD"


def is_database_url(location: str) -> bool:
    """Return True if `location` is a URL whose scheme is not that of a file or an object store."""
    return bool(re.match(r"(?!(?:s3|s3a|gs|file|https?|ftp)://)[a-z][\w+]*://", location))


def redact_database_url(location: str) -> str:
    """Return `location` with its credentials redacted if it is a database URL, and otherwise unchanged."""
    return redact_url(location) if is_database_url(location) else location


def reject_url_with_password(location: str) -> None:
    """Raise InputError if `location` is a database URL that contains a credential."""
    redacted_url = redact_database_url(location)
    if redacted_url != location:
        raise InputError(
            f"KFP shows a run's parameters to all users, so leave the password out of {redacted_url}. Put it in the "
            f"Secret forewarn-sql as {SQL_PASSWORD_VARIABLE}.",
            code="credential_in_url",
        )
