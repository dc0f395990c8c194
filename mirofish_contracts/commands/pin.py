"""`mirofish-contracts pin`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands import options
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.text import count
from mirofish_contracts.engine.corpus import SavedCorpus, corpus_file, corpus_files
from mirofish_contracts.engine.replay_file import load_replay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="*", metavar="FILE", help="a replay file")
    parser.add_argument("--corpus", action="store_true", help="pin the last nightly run's corpus")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.load_settings_and_contracts(args)
    if not (args.files or args.corpus):
        raise InputError("There is nothing to pin. Name replay files, or pass --corpus.")
    corpora = corpus_files(settings.example_database) if args.corpus else []
    if args.corpus and not corpora:
        raise InputError(
            f"{settings.example_database} holds no corpus. Run --profile nightly first."
        )
    for path, corpus in [(path, SavedCorpus.load(path)) for path in corpora]:
        corpus.save(pinned := corpus_file(settings.pins, path.stem))
        print(f"Pinned {pinned}, with {count(len(corpus.scenarios), 'scenario')}")
    for replay in [load_replay(path) for path in args.files]:
        print(f"Pinned {replay.save_in(settings.pins, replace=False)}")
    return 0
