"""What the user, the model and the agents write arrives whole wherever it belongs.

Each contract reads the sources and destinations that its rows of `FLOWS` name. What is no canary,
such as an id or a round, it compares itself.
"""

from contracts.conserved import actions, agents, documents, graph, interviews, report

__all__ = ["actions", "agents", "documents", "graph", "interviews", "report"]
