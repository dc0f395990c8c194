"""Reads `mirofish-contracts.toml`."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.settings import FILE_NAME, FORMAT, Settings
from mirofish_contracts.model.wording import explain
from mirofish_contracts.reporting.files import check_format, read_text


def load_settings(path: Path | None) -> Settings:
    """Reads the named file, or else the one in the current folder, if there is one."""
    if path is None and not Path(FILE_NAME).exists():
        return Settings()
    path = path or Path(FILE_NAME)
    try:
        content = tomllib.loads(read_text(path, what="settings file", megabytes=1))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Fix it there.") from None
    check_format(content.get("format", FORMAT), path, what="settings file", newest=FORMAT)
    if isinstance(stack := content.get("stack"), str) and "://" not in stack:
        content["stack"] = str(path.parent / Path(stack).expanduser())
    places = {key: Settings.model_fields[key].default for key in ("pins", "example_database")}
    try:
        return Settings.model_validate(places | content, context={"folder": path.parent})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, Settings)}") from None
