"""Works out which of the values that a user gives the suite are secret."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core import redaction
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.settings import Settings

_PLACEHOLDER = re.compile(r"\{[\w-]+\}")
# The user and the password of an address, a scheme's credentials, and a query's or cookie's values.
_CREDENTIALS = (
    r"://([^/:@\s]+)(?::([^/\s]*))?@",
    r"^\w+ (\S+)$",
    r"""(?:^|[?&;, ])[\w.-]+=([^&;,\s]+)""",
)
_SWITCHES = ("true", "false", "debug", "info", "warning", "error", "production", "development")
_RANDOM_WORD = re.compile(r"(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[A-Za-z])[\w+-]{12,}")


def register_secrets(settings: Settings) -> None:
    """Registers every value for the stack's environment, headers, login and database.

    A name such as `SENTRY_DSN` does not tell what is secret, so no name is looked at.
    """
    login, neo4j = settings.login, settings.neo4j
    tables = [settings.launch.env, settings.headers]
    if login:
        tables += [login.headers, login.storage]
    values = [value for table in tables for value in table.values()]
    if login:
        values += [str(each) for each in values_in(login.body) if type(each) in (str, int)]
    if neo4j:
        values.append(neo4j.password)
    wholes = [piece for value in values for piece in _PLACEHOLDER.split(value)]
    # These are shown in messages, all but the credentials in them.
    shown = [settings.stack_url, settings.browser.url, neo4j and neo4j.uri]
    parts = [
        part
        for text in (*wholes, *shown, *settings.launch.command)
        if text
        for part in _credentials_in(text)
    ]
    redaction.register(each for each in (*wholes, *parts) if not _is_own_word(each))


def _credentials_in(text: str) -> Iterator[str]:
    """The parts of a value that a stack may print by themselves."""
    for pattern in _CREDENTIALS:
        for found in re.finditer(pattern, text):
            for part in filter(None, found.groups()):
                yield from (part, unquote(part))
    if not text.startswith(("/", "~", ".")):
        yield from _RANDOM_WORD.findall(text)


def _is_own_word(value: str) -> bool:
    """Whether the suite says it anyway, as it does `false`, `json` and `openai`.

    Masking such a word would hide nothing, and would change the verdicts on stored histories.
    """
    return all(each in _own_text() for each in value.split(",")) or value.lower() in _SWITCHES


@functools.cache
def _own_text() -> str:
    """The source of everything that the suite itself puts into a history."""
    package = Path(redaction.__file__).parents[1]
    folders = [package / each for each in ("core", "pipeline", "llm", "stores")]
    folders.append(SUITE_ROOT / "contracts")
    files = [file for folder in folders for file in folder.rglob("*.py")]
    files += [*SUITE_ROOT.glob("strategies/*.py"), SUITE_ROOT / "contracts/openapi.yaml"]
    files.append(SUITE_ROOT / "reference/defects.py")
    return "\n".join(file.read_text(encoding="utf-8") for file in files)
