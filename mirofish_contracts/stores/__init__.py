"""The graph stores that a stack can use. Each is a folder here, whose `STORE` is a `Store`."""

import importlib
import pkgutil

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.stores import statement_faults
from mirofish_contracts.stores.base import Source, Store

STORES: list[Store] = [
    importlib.import_module(f"{__name__}.{each.name}").STORE
    for each in pkgutil.iter_modules(__path__)
    if each.ispkg
]


def used_by(source: Source, settings: Settings) -> list[Store]:
    return [store for store in STORES if store.detect(source, settings)]


def scripted_model(settings: Settings) -> ScriptedModel:
    """Returns a scripted model with every store attached."""
    model = ScriptedModel(settings)
    statement_faults.attach(model)
    for store in STORES:
        store.attach(model)
    return model
