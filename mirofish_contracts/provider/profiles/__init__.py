"""Real providers, each as strict as it is. docs/providers.md has the sources."""

from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.wording import suggestion
from mirofish_contracts.provider.profiles import hosted, local
from mirofish_contracts.provider.profiles.profile import Profile

PROFILES = {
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


def named(name: str) -> Profile:
    if name not in PROFILES:
        raise InputError(f"There is no provider profile {name!r}. {suggestion(name, PROFILES)}")
    return PROFILES[name]


def claimed(names: tuple[str, ...] | None) -> list[Profile]:
    """The profiles that the setting `providers` names. Without it, all."""
    try:
        return [named(name) for name in dict.fromkeys(PROFILES if names is None else names)]
    except InputError as error:
        raise InputError(f"The setting 'providers' is wrong. {error}") from None
