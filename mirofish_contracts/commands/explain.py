"""`mirofish-contracts explain`"""

import argparse
import textwrap

from mirofish_contracts.commands import options
from mirofish_contracts.core.contract import CONTRACTS, help_for, matching
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.engine import suite
from mirofish_contracts.reporting.priorities import HARMS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a contract's or a violation's id, or a glob")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    options.load_settings_and_contracts(args)
    pattern, slash, cause = args.id.strip().partition("/")
    for name in sorted(matching([pattern])):
        contract, help = CONTRACTS[name], help_for(f"{name}/{cause}")
        if cause and contract.causes and cause not in contract.causes:
            raise InputError(f"{name} has no cause {cause!r}. {suggestion(cause, contract.causes)}")
        defects = [key for key, each in suite.reference_defects().items() if each.contract == name]
        rows = {
            "Promise": contract.promise,
            "What it tries": help.tries,
            "Why it matters": help.why,
            "What counts as a fix": help.fix,
            "Harm": HARMS[help.harm],
            "Its input is": help.input,
            "Boundary": contract.boundary,
            "Causes": ", ".join(contract.causes),
        }
        print(name + slash + cause)
        for label, text in rows.items():
            if text:
                first = f"  {label + ':':<22}"
                print(textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * 24))
        for each in defects[:1]:
            print(f"  {'See it fail:':<22}mirofish-contracts run --contract {name} --defect {each}")
        print()
    return 0
