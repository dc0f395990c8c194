"""`mirofish-contracts provider`"""

import argparse
import contextlib
import threading

from mirofish_contracts.commands.options import add_settings
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.llm.remote import DEFAULT_ADDRESS, add_control_routes
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.pytest_plugin.plan import is_loopback
from mirofish_contracts.stack.environment import provider_settings
from mirofish_contracts.stores import STORES, scripted_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help=f"where to listen (default: {DEFAULT_ADDRESS})"
    )
    parser.add_argument(
        "--advertise",
        metavar="HOST",
        help="the name by which the stack reaches this machine, such as host.docker.internal",
    )
    parser.add_argument(
        "--allow-remote", action="store_true", help="accept an address that is not loopback"
    )
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    address = args.listen or settings.provider or DEFAULT_ADDRESS
    host, _, port = address.removeprefix("http://").rstrip("/").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"The address {address!r} is not HOST:PORT. Write it as {DEFAULT_ADDRESS}."
        )
    if not is_loopback(host) and not (args.allow_remote or settings.allow_remote):
        raise InputError(
            f"{host} is not loopback, so other machines could call the provider. "
            "If a container needs that, pass --allow-remote."
        )
    model = scripted_model(settings)
    add_control_routes(model)
    server = ProviderServer(model, host, int(port))
    local = f"{'127.0.0.1' if host == '0.0.0.0' else host}:{server.server_port}"
    url = f"http://{args.advertise}:{server.server_port}" if args.advertise else f"http://{local}"
    print("# Put these in the stack's .env, in place of its own, and restart it.")
    for variables in (provider_settings(url), *(store.environment(url) for store in STORES)):
        for name, value in variables.items():
            print(f"{name}={value}")
    print(f"# Then: mirofish-contracts run -n auto --stack URL --provider {local}")
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
    server.stop()
    return 0
