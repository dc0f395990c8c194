import pytest

from mirofish_contracts.model import redaction
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.provider.model import ScriptedModel
from mirofish_contracts.provider.server import ProviderServer


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", frozenset())


@pytest.fixture
def provider():
    """The scripted provider on a real socket, with no scenario open."""
    server = ProviderServer(ScriptedModel(Settings()))
    yield server
    server.stop()
