"""Real providers, each as strict as it is. docs/providers.md has the sources."""

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.llm.presets import hosted, local
from mirofish_contracts.llm.presets.preset import Preset

PRESETS = {
    each.name: each
    for each in (
        hosted.OPENAI,
        hosted.REASONING,
        hosted.NO_JSON_MODE,
        hosted.OPENROUTER,
        local.OLLAMA,
        local.LM_STUDIO,
        local.VLLM,
        local.THINKING,
    )
}


def named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no provider profile {name!r}. {suggestion(name, PRESETS)}")
    return PRESETS[name]


def claimed(names: tuple[str, ...] | None) -> list[Preset]:
    """The profiles that the setting `providers` names. Without it, all."""
    try:
        return [named(name) for name in dict.fromkeys(PRESETS if names is None else names)]
    except InputError as error:
        raise InputError(f"The setting 'providers' is wrong. {error}") from None
