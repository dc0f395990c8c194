"""The health check and the web page."""

from flask import Response, jsonify

from reference.api.routing import app
from reference.defects import Defect, requested

# The scripts in reference/page/ act on these.
DEFECTS = {
    "ui-endless-spinner": Defect("ui.failure-visible", "The page keeps waiting after a failure."),
    "ui-retries-writes": Defect("ui.one-write", "The page sends a failed write a second time."),
    "ui-no-stop-button": Defect("ui.stop-reachable", "The run page has no control that stops."),
    "ui-unconfirmed-commitment": Defect(
        "ui.commitment-confirmed", "One click starts a run of any length."
    ),
    "ui-restart-on-load": Defect(
        "ui.viewing-is-harmless", "Loading the run page restarts the run."
    ),
    "ui-raw-html": Defect("ui.text-stays-text", "The page inserts the model's text as HTML."),
    "ui-blank-chat": Defect("ui.chat-renders", "The page never shows a chat answer."),
    "ui-loses-round-cap": Defect("ui.matches-api", "The set-up page never sends the round cap."),
}


@app.get("/health")
def health() -> Response:
    return jsonify(status="ok", service="reference")


@app.get("/page/defects.json")
def page_defects() -> Response:
    return jsonify(requested())


@app.get("/")
@app.get("/<any(process, simulation, report, interaction):view>/<key>")
@app.get("/simulation/<key>/start")
def page(**_: str) -> Response:
    return app.send_static_file("index.html")
