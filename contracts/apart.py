"""Projects and runs stay separate."""

from collections.abc import Iterator

from contracts.support.api_requests import requests_in
from contracts.support.canaries import runs_of
from contracts.support.flow_checker import Scope, unowned
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.markers import other_markers_in
from mirofish_contracts.core.steps import Build, Prepare
from mirofish_contracts.core.steps.api import SEEDED
from mirofish_contracts.core.steps.canaries import Neighbour, ReadViews


@contract(
    "apart.projects",
    "Nothing of one project, or of an earlier run, shows in another's prompts or views.",
    boundary="graph -> prepare",
    causes=("leak",),
    must_reach=("beside a neighbour",),
    help=Help(
        tries="It runs beside another project with an entity of the same name, and runs twice.",
        why="One user's documents shape, and show in, another's forecast.",
        fix="Limit each read and write to its own project and run.",
        harm="exposes",
    ),
)
def projects(history: History) -> Iterator[Finding]:
    if history.act(Neighbour) and history.act(ReadViews):
        yield Held("beside a neighbour")
    # A neighbour shares one of our names, so its own calls may be taken for ours.
    visits = history.acts_of(Neighbour)
    calls = [c for c in history.calls if not any(v.began <= c.at <= v.ended for v in visits)]
    for stage in dict.fromkeys(call.stage for call in calls):
        place = f"the {stage} prompt"
        mixed = any(call.stage == stage and call.other_markers for call in calls)
        yield Broken("leak", f"{place} holds text of two projects", place) if mixed else Held(place)
    for act in (a for a in history.acts if isinstance(a.step, Build | Prepare | ReadViews)):
        # Only an answer about one thing has `data`. A list may show every project.
        for answer in (each for each in act.exchanges if each.accepted and each.data):
            others = other_markers_in(str(answer.data), history.marker)
            seen = f"{answer.route} shows content of {len(others)} other project(s)"
            yield Broken("leak", seen, answer.route, act=act) if others else Held(answer.route)
    for request, answer, act in requests_in(history):
        # Whatever its shape, an answer about one of our things has no reason to show another's.
        if request.guessed and answer.accepted and request.path.keys() & SEEDED.keys():
            others = other_markers_in(str(answer.body), history.marker)
            seen = f"{request} shows content of {len(others)} other project(s)"
            yield Broken("leak", seen, answer.route, act=act) if others else Held(answer.route)
    runs = runs_of(history)
    for run in runs[1:]:
        scope = Scope(history, run.views, run.calls, ", after a restart")
        yield from scope.check("restart", first_run=unowned(call.reply for call in runs[0].calls))
