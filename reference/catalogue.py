"""Every defect of the reference stack, collected from the modules that have them."""

import difflib
import importlib
import os
import pkgutil

import reference
from reference.defects import VARIANTS, Defect, requested

DEFECTS: dict[str, Defect] = {
    name: defect
    for module in pkgutil.walk_packages(reference.__path__, "reference.")
    if module.name not in (__name__, "reference.__main__")
    for name, defect in getattr(importlib.import_module(module.name), "DEFECTS", {}).items()
}


def resolve_requested() -> None:
    """Adds what the requested defects include. Raises ValueError for an unknown name."""
    for kind, known in (("defect", list(DEFECTS)), ("variant", list(VARIANTS))):
        variable = f"REFERENCE_{kind.upper()}S"
        for name in requested(variable):
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = (
                    f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
                )
                raise ValueError(f"{variable}: there is no {kind} {name!r}. {hint}")
    included = [each for name in requested() for each in DEFECTS[name].includes]
    os.environ["REFERENCE_DEFECTS"] = ",".join([*requested(), *included])
