"""Lets a stack load the models of the user's Hugging Face cache, since it can download none."""

import os
import re
from pathlib import Path

from mirofish_contracts.stack.source import Source

ADVICE = (
    "The stack loads a model from Hugging Face, and cannot download here. Load that model once "
    "outside the suite, so that it is in your cache."
)


def link_models(source: Source, hub_home: Path) -> tuple[dict[str, str], list[str]]:
    """Links the cached models that the source names into a private cache, unless it has them.

    Returns the environment that selects that cache, and notes.
    """
    hub, notes = hub_home / "hub", []
    hub.mkdir(parents=True, exist_ok=True)
    for model in sorted(_users_cache().glob("models--*")):
        name = model.name.rpartition("--")[2]
        if source.find(rf"""["'/]{re.escape(name)}["']""") and not (hub / model.name).exists():
            (hub / model.name).symlink_to(model.absolute())
            notes.append(f"The stack may load {name} from your Hugging Face cache.")
    return {"HF_HOME": str(hub_home), "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}, notes


def _users_cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    home = os.environ.get("HF_HOME") or Path(caches, "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub"))
