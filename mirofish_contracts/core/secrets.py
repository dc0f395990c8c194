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
_COMMON_VALUES = ("true", "false", "debug", "info", "warning", "error", "production", "development")
_RANDOM_WORD = re.compile(r"(?<![\w+-])(?=[\w+-]*\d)(?=[\w+-]*[A-Za-z])[\w+-]{12,}")


def register_secrets(settings: Settings) -> None:
    """Registers every value for the stack's environment, headers, login and database.

    A name such as `SENTRY_DSN` does not tell what is secret, so no name is looked at.
    """
    values = [*settings.launch.env.values(), *settings.headers.values()]
    if login := settings.login:
        values += [*login.headers.values(), *login.storage.values()]
        values += [str(each) for each in values_in(login.body) if type(each) in (str, int)]
    if neo4j := settings.neo4j:
        values.append(neo4j.password)
    wholes = [piece for value in values for piece in _PLACEHOLDER.split(value)]
    # Messages may show these, except for the credentials in them.
    shown = [settings.stack_url, settings.browser.url, neo4j.uri if neo4j else ""]
    texts = filter(None, (*wholes, *shown, *settings.launch.command))
    parts = [part for text in texts for part in _credentials_in(text)]
    redaction.register(each for each in (*wholes, *parts) if not _is_own_word(each))


def _credentials_in(text: str) -> Iterator[str]:
    """Yields the parts of a value that a stack may print on their own."""
    for pattern in _CREDENTIALS:
        for found in re.finditer(pattern, text):
            for part in filter(None, found.groups()):
                yield from (part, unquote(part))
    if not text.startswith(("/", "~", ".")):
        yield from _RANDOM_WORD.findall(text)


def _is_own_word(value: str) -> bool:
    """Whether the suite uses this word itself, as it does `false`, `json` and `openai`.

    Masking such a word would hide nothing, and would change the verdicts on stored histories.
    """
    return all(each in _own_text() for each in value.split(",")) or value.lower() in _COMMON_VALUES


@functools.cache
def _own_text() -> str:
    """Returns the source of everything that the suite itself puts into a history."""
    package = Path(__file__).parents[1]
    folders = [package / each for each in ("core", "pipeline", "llm", "stores")]
    folders += [SUITE_ROOT / "contracts", SUITE_ROOT / "strategies"]
    files = [file for folder in folders for file in folder.rglob("*.py")]
    files += [SUITE_ROOT / "contracts/openapi.yaml", SUITE_ROOT / "reference/defects.py"]
    return "\n".join(file.read_text(encoding="utf-8") for file in files)
