"""Serves the reference stack on FLASK_HOST and FLASK_PORT, with its files in ./uploads."""

import gc
import logging
import signal
import sys

from werkzeug.serving import make_server

from reference import config, defects


def main() -> None:
    # The openai client is slow to load, so it is loaded once, and forked runners inherit it.
    # Collecting garbage would only slow that down, and frozen objects stay shared after a fork.
    gc.disable()
    from reference import catalogue, fork_server, jobs, lifecycle, llm, runner
    from reference.api import app

    try:
        catalogue.resolve_requested()
        config.memory_limits()
        config.provider_url()
        host, port = config.address()
    except ValueError as error:
        sys.exit(str(error))
    llm.completions()
    gc.freeze()
    gc.enable()
    fork_server.start(runner.main)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server(host, port, app, threaded=True)
    jobs.fail_interrupted()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Serving on http://{host}:{server.port}", flush=True)
    try:
        server.serve_forever()
    finally:
        if not defects.active("shutdown-leaves-runners"):
            lifecycle.halt_all()


if __name__ == "__main__":
    main()
