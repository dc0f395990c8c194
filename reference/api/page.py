"""The health check and the web page."""

from flask import Response, jsonify

from reference import defects
from reference.api.routing import app


@app.get("/health")
def health() -> Response:
    return jsonify(status="ok", service="reference")


@app.get("/page/defects.json")
def page_defects() -> Response:
    return jsonify(defects.requested())


@app.get("/")
@app.get("/<any(process, simulation, report, interaction):view>/<key>")
@app.get("/simulation/<key>/start")
def page(**_: str) -> Response:
    return app.send_static_file("index.html")
