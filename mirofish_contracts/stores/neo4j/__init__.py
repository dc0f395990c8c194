"""Neo4j, or an embedded Bolt database that stands in for it."""

from urllib.parse import urlsplit

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.ports import is_listening
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stores.base import Setup, Source, Store, StoreServers
from mirofish_contracts.stores.neo4j.server import start_database

NOTE = (
    "The graph store is embedded ArcadeDB over Bolt. Neo4j's full-text and vector searches run on "
    "it as scans, so their hits are real, but scores and order can differ from Neo4j's."
)
# The provider's vectors are as wide as this model's. An index for another is not the stack's fault.
_SCRIPTED_LIKE, _SCRIPTED_WIDTH = "nomic-embed-text", 768


class Neo4j(Store):
    def detect(self, source: Source, settings: Settings) -> bool:
        return bool(settings.neo4j or source.find(r"\bNEO4J_UR[IL]\b"))

    def start(self, source: Source, settings: Settings, servers: StoreServers, url: str) -> Setup:
        login = settings.neo4j or servers.once(start_database)
        env = {
            **dict.fromkeys(("NEO4J_URI", "NEO4J_URL"), login.uri),
            **dict.fromkeys(("NEO4J_USER", "NEO4J_USERNAME"), login.user),
            "NEO4J_PASSWORD": login.password,
        }
        if settings.neo4j:
            return Setup(env)
        env["MIROFISH_CONTRACTS_SHARED_DATABASE"] = "1"
        if not source.find(rf"""["']{_SCRIPTED_LIKE}"""):
            env["MIROFISH_CONTRACTS_GUESSED_WIDTH"] = str(_SCRIPTED_WIDTH)
        return Setup(env, [NOTE], servers.workspace.folder)

    def check(self, settings: Settings, servers: StoreServers) -> str:
        if not settings.neo4j:
            servers.once(start_database)
            return "embedded ArcadeDB starts"
        address = urlsplit(settings.neo4j.uri)
        if not is_listening(address.hostname or "", address.port or 7687):
            raise SetupError(
                f"Nothing listens at {settings.neo4j.uri}. Start it, or remove [neo4j] from the "
                "settings to use the embedded one."
            )
        return settings.neo4j.uri


STORE = Neo4j()
