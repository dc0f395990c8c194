"""Upgrades the files that earlier releases stored."""

RENAMED = {
    "stop.stays-stopped/relabelled-failed": "stop.stays-stopped/relabelled",
    "stop.stays-stopped/relabelled-completed": "stop.stays-stopped/relabelled",
}
"""Violation ids of earlier releases, which baselines and reports may hold, and today's."""
