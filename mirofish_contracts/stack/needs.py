"""What a checkout needs, worked out from its source and never from its name."""

from dataclasses import dataclass, field

from mirofish_contracts.stack.checkout import Checkout


@dataclass(frozen=True)
class Needs:
    bolt: bool = False
    oasis: bool = False
    """Its runner imports OASIS, which wants a tokenizer file and a recommender model."""
    env: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def needs_of(checkout: Checkout, provider_url: str) -> Needs:
    source = "\n".join(
        (checkout.path / file).read_text(errors="replace")
        for file in checkout.files()
        if file.suffix == ".py" and "tests" not in file.parts
    )
    env = {}
    if "LLM_PROVIDER" in source:
        # Such stacks otherwise pick a coding CLI from PATH.
        env["LLM_PROVIDER"] = "openai"
    if "LLM_CACHE_ENABLED" in source:
        env["LLM_CACHE_ENABLED"] = "false"
    return Needs(bolt="NEO4J_URI" in source, oasis="import oasis" in source, env=env)
