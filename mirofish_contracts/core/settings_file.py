"""Reads `mirofish-contracts.toml`."""

import os
import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from mirofish_contracts.core import files
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MAX_DEPTH
from mirofish_contracts.core.messages import explain
from mirofish_contracts.core.secrets import register_secrets
from mirofish_contracts.core.settings import FILE_NAME, FORMAT, Settings

# The TOML parser takes quadratic time on a key with very many parts.
_LONG_KEY = re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){100}""")
_BARE_GLOB = re.compile(r"^[ \t]*[\w.-]*\*[\w.*-]*[ \t]*=", re.MULTILINE)


def load_settings(path: Path | None) -> Settings:
    """Reads the named file, or else the one in the current folder, if there is one."""
    if path is None and not Path(FILE_NAME).exists():
        _refuse_misnamed_file()
        return Settings()
    path = path or Path(FILE_NAME)
    text = files.read_text(path, what="settings file", megabytes=1)
    if deep := _LONG_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"{path}, line {line}: the key has over 100 parts. Remove it.")
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep. Flatten it.") from None
    except ValueError as error:
        files.refuse_conflict_markers(text, str(path))
        hint = ' A key with a dot or a star needs quotes: "stop.*".'
        message = f"{path} is not valid TOML: {error}. Fix it there."
        raise InputError(message + hint if _BARE_GLOB.search(text) else message) from None
    files.check_format(content.get("format", FORMAT), path, what="settings file", newest=FORMAT)
    files.check_values(content, str(path))
    for keys, value in files.leaves(content):
        where = ".".join(keys)
        # A scripted reply may hold anything.
        if "\0" in f"{where}{value}" and not where.startswith(("replies.", "stages.")):
            raise InputError(f"{path} has a NUL character in {where!r}. Remove it.")
    if isinstance(stack := content.get("stack"), str) and "://" not in stack:
        content["stack"] = str(path.parent / Path(os.path.expanduser(stack)))
    # These defaults are relative to the file too, so they must pass through validation.
    defaults = {key: Settings.model_fields[key].default for key in ("pins", "example_database")}
    try:
        settings = Settings.model_validate(defaults | content, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, Settings)}") from None
    register_secrets(settings)
    return settings


def _refuse_misnamed_file() -> None:
    for name in os.listdir():
        if re.fullmatch(r"\.?mirofish[-_ .]?contracts?\.toml(\.txt)?", name, re.IGNORECASE):
            raise InputError(
                f"{name} would not be read. Rename it to {FILE_NAME}, or pass --settings."
            )
