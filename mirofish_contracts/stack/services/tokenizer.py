"""Supplies the files that tiktoken would download on first use."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mirofish_contracts.stack.environment import libraries

# Which one a runner asks for depends on its model name and its libraries' versions. tiktoken
# names a cached file after the SHA-1 of its address, and checks its SHA-256.
VOCABULARIES = {
    "o200k_base": (
        "fb374d419588a4632f3f557e76b4b70aebbca790",
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    ),
    "cl100k_base": (
        "9b5ad71b2ce5302211f9c61530b329a4922fc6a4",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    ),
}
_VARIABLES = ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR")


def find_vocabularies(python: Path, stack_env: Mapping[str, str]) -> dict[str, Path]:
    folders = [
        *(Path(env[name]) for env in (stack_env, os.environ) for name in _VARIABLES if name in env),
        Path(tempfile.gettempdir(), "data-gym-cache"),
        # litellm ships copies.
        *(each for folder in libraries(python) for each in folder.glob("litellm/*/tokenizers")),
    ]
    found: dict[str, Path] = {}
    for name, (file_name, digest) in VOCABULARIES.items():
        for path in (folder / file_name for folder in folders):
            if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest:
                found.setdefault(name, path)
    return found


def stand_in_notes(found: Mapping[str, Path]) -> list[str]:
    missing = [name for name in VOCABULARIES if name not in found]
    note = (
        f"tiktoken has no file for {' or '.join(missing)}, so a stack that asks for one counts "
        "tokens with a stand-in vocabulary, which counts high. For real counts, run "
        "`tiktoken.get_encoding(NAME)` once in the stack's Python, or set TIKTOKEN_CACHE_DIR to a "
        "folder that holds the files."
    )
    return [note] if missing else []


def install_vocabularies(found: Mapping[str, Path], cache: Path) -> dict[str, str]:
    """Gives the stack a private cache, since tiktoken writes to it. Returns the environment."""
    cache.mkdir()
    for path in found.values():
        shutil.copyfile(path, cache / path.name)
    return {"TIKTOKEN_CACHE_DIR": str(cache), "MIROFISH_CONTRACTS_STAND_IN_TOKENIZER": "1"}
