"""Graphiti, a library that builds a graph in another store, with model calls of its own."""

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.stores.base import Setup, Source, Store, StoreServers
from mirofish_contracts.stores.graphiti.calls import stage_of


class Graphiti(Store):
    package = "graphiti_core"

    def start(self, source: Source, settings: Settings, servers: StoreServers, url: str) -> Setup:
        return Setup({"GRAPHITI_TELEMETRY_ENABLED": "false"})

    def attach(self, model: ScriptedModel) -> None:
        model.store_stages.append(stage_of)


STORE = Graphiti()
