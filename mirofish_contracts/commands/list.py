"""`mirofish-contracts list`"""

import argparse

from mirofish_contracts.commands import options
from mirofish_contracts.core.contract import CONTRACTS, matching
from mirofish_contracts.engine import suite


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--contract", action="append", metavar="GLOB", help="only these ids")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    options.load_settings_and_contracts(args)
    for contract_id in sorted(matching(args.contract or ["*"])):
        print(f"{contract_id}\n    {CONTRACTS[contract_id].promise}")
        if causes := CONTRACTS[contract_id].causes:
            print(f"    causes: {', '.join(causes)}")
        for name, defect in suite.reference_defects().items():
            if defect.contract == contract_id:
                print(f"    --defect {name}: {defect.description}")
    return 0
