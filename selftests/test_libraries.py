"""How the stack's libraries are patched as they are imported."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts.stack import environment
from mirofish_contracts.stack.services import tokenizer

ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/{}.tiktoken"
# As tiktoken does, but a download fails at once.
LOADER = """
import hashlib, os, pathlib
def load_tiktoken_bpe(address, expected_hash=None):
    name = hashlib.sha1(address.encode()).hexdigest()
    return {pathlib.Path(os.environ["TIKTOKEN_CACHE_DIR"], name).read_bytes(): 0}
"""


def in_the_stacks_python(folder, packages, code, **env):
    for name, source in packages.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source)
    env = environment.python_settings(Path(sys.executable)) | env
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def test_a_stores_patch_is_applied_as_its_library_is_imported(tmp_path):
    kuzu = "class Database:\n    def __init__(self, max_db_size=8 << 40, **_): print(max_db_size)"
    sizes = in_the_stacks_python(
        tmp_path, {"kuzu/__init__.py": kuzu}, "import kuzu; kuzu.Database()"
    )
    assert sizes == [str(1 << 30)]


@pytest.mark.parametrize("cached", [[], ["cl100k_base"], ["o200k_base"], [*tokenizer.VOCABULARIES]])
def test_each_missing_vocabulary_gets_the_stand_in(cached, tmp_path, monkeypatch):
    (users := tmp_path / "users").mkdir()
    for name, (file_name, _) in tokenizer.VOCABULARIES.items():
        (users / file_name).write_text(name if name in cached else "a broken download")
        digest = hashlib.sha256(name.encode()).hexdigest()
        monkeypatch.setitem(tokenizer.VOCABULARIES, name, (file_name, digest))
    found = tokenizer.find_vocabularies(Path(sys.executable), {"TIKTOKEN_CACHE_DIR": str(users)})
    env = tokenizer.install_vocabularies(found, tmp_path / "private")
    for name in tokenizer.VOCABULARIES:
        code = (
            "from tiktoken.load import load_tiktoken_bpe as load;"
            f"ranks = load({ADDRESS.format(name)!r}, expected_hash='');"
            f"print({name.encode()} in ranks, b' the' in ranks)"
        )
        real, stand_in = in_the_stacks_python(tmp_path, {"tiktoken/load.py": LOADER}, code, **env)
        assert (real, stand_in) == (str(name in cached), str(name not in cached))
        assert (name in "".join(tokenizer.stand_in_notes(found))) == (name not in cached)
