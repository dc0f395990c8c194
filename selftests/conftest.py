import pytest

from mirofish_contracts.core import redaction
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stores import scripted_model


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", frozenset())


@pytest.fixture
def provider():
    """The scripted provider on a real socket, with no scenario open."""
    server = ProviderServer(scripted_model(Settings()))
    yield server
    server.stop()
