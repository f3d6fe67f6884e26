"""Keep the password of a URL or a connection string out of messages and file names."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

_DATABASE_URL = re.compile(
    r"(jdbc:|odbc:)?(postgres(ql)?|sqlite3?|duckdb|mysql|mariadb|mssql|sqlserver|oracle|redshift|snowflake"
    r"|cockroachdb|clickhouse|bigquery|trino|mongodb)(\+\w+)?:/",
    re.IGNORECASE,
)
# People do not escape their passwords, so one ends at the last @, or at a parameter that libpq knows.
_BEFORE_HOST = re.compile(r":/+[^:/]*:(.*)@", re.DOTALL)
_AS_PARAMETER = re.compile(
    r"(?:^|[?&;\s])(?:ssl)?(?:password|pwd)\s*=(.*?)"
    r"(?=[&\s](?:host|hostaddr|port|dbname|user|options|application_name|connect_timeout|sslmode)=|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_SIGNED = re.compile(r"([?&][\w-]*(?:sig|token|secret|key|credential)[\w-]*=)[^&\s]+", re.IGNORECASE)
_SEPARATORS = re.compile(r"""[@/?#:;&=,\[\]'"\\\s]""")


def passwords_in(text: str) -> list[str]:
    """The passwords in a URL, or in a connection string such as ``host=db password=...``."""
    return _BEFORE_HOST.findall(text) + _AS_PARAMETER.findall(text)


def without_passwords(message: str, given: Iterable[str]) -> str:
    """Hide the passwords of the ``given`` texts. A parser may cut one up, so its pieces are hidden too."""
    passwords = [password for text in given for password in passwords_in(text)]
    passwords += [unquote(password) for password in passwords]
    pieces = {piece for password in passwords for piece in (password, *_SEPARATORS.split(password))}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", message)
    return _SIGNED.sub(r"\1***", message)


def is_database_url(location: str | os.PathLike[str]) -> bool:
    """Or a connection string."""
    text = os.fspath(location)
    return bool(_DATABASE_URL.match(text) or ("://" not in text and _AS_PARAMETER.search(text)))


def refuse_database_url(location: str | os.PathLike[str]) -> None:
    """For a place that must be a file or a folder, here or in a store. The message never repeats it."""
    if is_database_url(location):
        raise ValueError(
            "a database was given where a file is expected. "
            "To cluster one of its tables, run: densetide warehouse URL --table T"
        )


def refuse_as_path(location: str | os.PathLike[str]) -> None:
    """For a place on this machine, where a URL would become the name of a folder."""
    refuse_database_url(location)
    if passwords_in(os.fspath(location)):
        raise ValueError(
            "a URL with a password was given where a file is expected. For a database, run: "
            "densetide warehouse URL --table T. For kafka://HOST/TOPIC, credentials go in --kafka-config"
        )
