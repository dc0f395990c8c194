"""Zep Cloud. The provider serves a stand-in for the part of it that MiroFish uses."""

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.presets import API_KEY
from mirofish_contracts.stores.base import Setup, Source, Store, StoreServers
from mirofish_contracts.stores.zep import patches, routes

NOTE = "Zep Cloud is replaced by a stand-in on loopback, whose extraction is scripted."
REDIRECT_NOTE = (
    "The stack hard-codes Zep Cloud's address, so Zep's SDK was redirected to the stand-in as it "
    "was imported. The stack's source is unchanged."
)


class Zep(Store):
    package = "zep_cloud"
    notes = (NOTE,)
    # The stand-in loses no write, and builds that poll it would queue for minutes.
    parallel_builds = True

    def start(self, source: Source, settings: Settings, servers: StoreServers, url: str) -> Setup:
        if not source.find(r"""["']https?://api\.getzep\.com"""):
            return super().start(source, settings, servers, url)
        # Such a stack may refuse to start with ZEP_API_URL set.
        env = {"ZEP_API_KEY": API_KEY, patches.VARIABLE: url + routes.PREFIX}
        return Setup(env, (NOTE, REDIRECT_NOTE))

    def environment(self, url: str) -> dict[str, str]:
        # The SDK adds the API's version to this address.
        return {"ZEP_API_KEY": API_KEY, "ZEP_API_URL": url + routes.PREFIX.removesuffix("/api/v2")}

    def attach(self, model: ScriptedModel) -> None:
        routes.mount(model)


STORE = Zep()
