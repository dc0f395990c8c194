"""`mirofish-contracts list`"""

import argparse

from mirofish_contracts.commands.options import add_settings
from mirofish_contracts.core.contract import matching
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine import suite


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--contract", action="append", metavar="GLOB", help="only these ids")
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    contracts = suite.load_contracts(load_settings(args.settings).extensions)
    for contract_id in sorted(matching(args.contract or ["*"])):
        print(f"{contract_id}\n    {contracts[contract_id].promise}")
        if causes := contracts[contract_id].causes:
            print(f"    causes: {', '.join(causes)}")
        for name, defect in suite.reference_defects().items():
            if defect.contract == contract_id:
                print(f"    --defect {name}: {defect.description}")
    return 0
