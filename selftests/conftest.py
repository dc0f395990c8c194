import gc

import pytest

from mirofish_contracts.core import redaction
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stores import scripted_model


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", frozenset())


@pytest.fixture(autouse=True)
def usual_garbage_collection():
    """A command that runs in this process raises the thresholds, which would skew later tests."""
    usual = gc.get_threshold()
    yield
    gc.set_threshold(*usual)


@pytest.fixture
def provider():
    """The scripted provider on a real socket, with no scenario open."""
    server = ProviderServer(scripted_model(Settings()))
    yield server
    server.stop()
