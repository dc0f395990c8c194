"""What must hold, one module for each family. Importing a family registers its contracts."""

from contracts import (  # noqa: F401
    agents,
    api,
    capacity,
    failure,
    graph,
    provider,
    replies,
    report,
    rounds,
    run,
    stop,
    ui,
)
