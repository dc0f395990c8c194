"""The environment that points a stack at our provider and away from everything else."""

import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.llm import presets
from mirofish_contracts.llm.wire.chat_completions import MODEL
from mirofish_contracts.stack.injected.mirofish_network import ANY_PORT, Service, is_loopback

API_KEY = presets.API_KEY
STARTUP = Path(__file__).parent / "injected"
# A line that is a path, or code that adds one.
_PTH_ENTRY = re.compile(
    r"""^(?!import\s|#)(.+)$|(?:addsitedir|append)\(r?["'](.+?)["']""", re.MULTILINE
)


def provider_settings(provider_url: str) -> dict[str, str]:
    """Returns the variables that point a stack at the provider, also one that the user starts."""
    base = f"{provider_url}/v1"
    return {
        **dict.fromkeys(("LLM_BASE_URL", "LLM_BOOST_BASE_URL"), base),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE_URL"), base),
        **dict.fromkeys(("LLM_API_KEY", "LLM_BOOST_API_KEY", "OPENAI_API_KEY"), API_KEY),
        # camel-ai never trims memory for a model name that it does not know.
        **dict.fromkeys(("LLM_MODEL_NAME", "LLM_BOOST_MODEL_NAME"), MODEL),
        "EMBEDDING_BASE_URL": provider_url,
    }


def confinement(provider_url: str, port: int, services: Iterable[Service] = ()) -> dict[str, str]:
    """Binds to loopback, and sends HTTP through the provider, which refuses other addresses.

    Requests to the `services` go directly.
    """
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), provider_url)
    direct = [("127.0.0.1", port), ("localhost", port), *sorted(services)]
    proxies["no_proxy"] = ",".join(_no_proxy_entry(*each) for each in direct)
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "FLASK_HOST": "127.0.0.1",
        "FLASK_PORT": str(port),
        "FLASK_DEBUG": "false",
    }


def _no_proxy_entry(host: str, port: int) -> str:
    """Names the port on loopback, to keep the stack from other servers there."""
    # HTTP clients match neither a default port nor one after an IPv6 address.
    has_port = is_loopback(host) and port not in (ANY_PORT, 80, 443) and ":" not in host
    return f"{host}:{port}" if has_port else host


def libraries(python: Path) -> list[Path]:
    """Returns the venv's folder of packages, and the folders that its `.pth` files add."""
    folders = list(python.parent.parent.glob("lib/*/site-packages"))
    for folder in folders:
        for file in sorted(folder.glob("*.pth")):
            text = file.read_text(errors="replace") if file.is_file() else ""
            for plain, added in _PTH_ENTRY.findall(text):
                path = os.path.normpath(folder / (plain or added).strip())
                if os.path.isdir(path) and Path(path) not in folders:
                    folders.append(Path(path))
    return folders


def python_settings(python: Path) -> dict[str, str]:
    """Keeps Python from writing into the checkout's venv, and its libraries to one thread."""
    env = {
        "PATH": os.pathsep.join([str(python.parent), os.defpath]),
        "PYTHONPATH": str(STARTUP),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "CUDA_VISIBLE_DEVICES": "",
        # httpx parses a whole bundle for each new client, but reads a folder only on demand.
        "SSL_CERT_DIR": ssl.get_default_verify_paths().openssl_capath,
    }
    torch = next((each / "torch" for each in libraries(python) if (each / "torch").is_dir()), None)
    if torch and not (torch / "export/__pycache__").is_dir():
        # uv installs no bytecode, and compiling torch for every runner takes half a minute.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return env | {"PYTHONPYCACHEPREFIX": str(cache / "mirofish-contracts/bytecode")}
    return env | {"PYTHONDONTWRITEBYTECODE": "1"}
