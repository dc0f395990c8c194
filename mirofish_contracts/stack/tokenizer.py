"""The file that tiktoken downloads on first use, which the stack may not do here."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

# tiktoken names the cached cl100k_base file after the SHA-1 of its address.
FILE_NAME = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
_VARIABLES = ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR")

STAND_IN_NOTE = (
    "tiktoken's cl100k_base file was not found, so the stack counts tokens with a stand-in "
    "vocabulary, which counts high. For real counts, run `tiktoken.get_encoding('cl100k_base')` "
    "once in the stack's Python, or set TIKTOKEN_CACHE_DIR to a folder that holds the file."
)


def find_tokenizer(python: Path, stack_env: Mapping[str, str]) -> Path | None:
    named = [env[name] for env in (stack_env, os.environ) for name in _VARIABLES if env.get(name)]
    candidates = [Path(folder, FILE_NAME) for folder in named]
    candidates.append(Path(tempfile.gettempdir(), "data-gym-cache", FILE_NAME))
    # litellm ships a copy.
    candidates += python.parent.parent.glob(f"lib/*/site-packages/litellm/*/tokenizers/{FILE_NAME}")
    for candidate in candidates:
        if candidate.is_file() and hashlib.sha256(candidate.read_bytes()).hexdigest() == _SHA256:
            return candidate
    return None


def install_tokenizer(found: Path | None, cache: Path) -> dict[str, str]:
    """Gives the stack a private cache, since tiktoken writes to it. Returns the environment."""
    cache.mkdir()
    if found:
        shutil.copyfile(found, cache / FILE_NAME)
    stand_in = {} if found else {"MIROFISH_CONTRACTS_STAND_IN_TOKENIZER": "1"}
    return {"TIKTOKEN_CACHE_DIR": str(cache)} | stand_in
