"""The settings that come from the environment."""

import os


def whole_number(name: str, default: int) -> int:
    text = os.environ.get(name, str(default))
    if not text.isdecimal():
        raise ValueError(f"{name} is {text!r}. Set it to a whole number, such as {default}.")
    return int(text)


def address() -> tuple[str, int]:
    port = whole_number("FLASK_PORT", 5001)
    if port > 65535:
        raise ValueError(f"FLASK_PORT is {port}. Set it to a port, from 0 to 65535.")
    return os.environ.get("FLASK_HOST") or "127.0.0.1", port


def memory_limits() -> tuple[int, int]:
    """How many turns, and about how many tokens, an agent remembers."""
    return whole_number("REFERENCE_MEMORY_TURNS", 8), whole_number("REFERENCE_MEMORY_TOKENS", 8000)


def provider_url() -> str:
    # Without one, the openai client would call its hosted service.
    if not (url := os.environ.get("LLM_BASE_URL")):
        raise ValueError("LLM_BASE_URL is not set. Set it to an OpenAI-compatible address.")
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"LLM_BASE_URL is {url!r}. Begin it with http:// or https://.")
    return url


def provider_key() -> str:
    return os.environ.get("LLM_API_KEY") or "no-key-given"


def model_name() -> str:
    return os.environ.get("LLM_MODEL_NAME") or "default"
