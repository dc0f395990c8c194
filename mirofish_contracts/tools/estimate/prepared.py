"""Drafts an estimate for each prepared simulation in a folder, from its files alone."""

from pathlib import Path

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Start
from mirofish_contracts.core.text import printable
from mirofish_contracts.tools.estimate.plan_fields import fields_read, settings_in
from mirofish_contracts.tools.estimate.projection import plan_of
from mirofish_contracts.tools.estimate.report import Draft, Results
from mirofish_contracts.tools.past_runs.discovery import stored_folders
from mirofish_contracts.tools.past_runs.folder import Folder, read_list
from mirofish_contracts.tools.past_runs.histories import planned_history


def read_prepared(root: Path, start: Start, settings: Settings, results: Results) -> None:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name a prepared simulation's folder.")
    read_by_runner = fields_read(settings)
    for kind, path in stored_folders(root, results.errors):
        folder = Folder(path, results.errors)
        config = folder.read_object("simulation_config.json")
        if kind != "simulations" or config is None:
            continue
        estimate = Estimate(
            label=printable(path.resolve().name),
            request=str(config.get("simulation_requirement") or ""),
            source="folder",
            model=str(config.get("llm_model") or ""),
            settings=settings_in(config, {}, read_by_runner),
        )
        state = folder.read_object("state.json") or {}
        rounds = (folder.read_object("run_state.json") or {}).get("total_rounds") or None
        plan = plan_of(config, rounds, rows(folder.read("reddit_profiles.json", read_list)))
        results.drafts.append(draft := Draft(estimate, plan))
        if not plan:
            estimate.problem = "Its configuration gives no number of hours and minutes."
            continue
        enabled = tuple(each for each in ("twitter", "reddit") if state.get(f"enable_{each}", True))
        plan.platforms = enabled if start.platform == "parallel" else (start.platform,)
        plan.rounds = min(plan.rounds, start.max_rounds or plan.rounds)
        estimate.basis = dict.fromkeys(("hours", "rounds"), "measured" if rounds else "projected")
        estimate.basis["agents"] = "measured"
        draft.history = planned_history(config, plan.rounds, settings)
    if not results.drafts:
        raise InputError(
            "\n".join(results.errors)
            or f"{root} holds no prepared simulation. Name a folder with a "
            "simulation_config.json, such as backend/uploads/simulations/ID."
        )
