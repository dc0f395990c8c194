"""Threads may parse Python at the same time."""

import ast
import gc
import time
from concurrent.futures import ThreadPoolExecutor

from mirofish_contracts.engine.ast_lock import serialise_parsing


def test_a_collection_in_one_parse_lets_no_other_in():
    def give_way(*_):
        time.sleep(0)

    def parse(depth):
        return parse(depth - 1) if depth else len(ast.parse("x = [[1], [2]]\n" * 300).body)

    serialise_parsing()
    gc.callbacks.append(give_way)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(parse, range(20))) == [300] * 20
    finally:
        gc.callbacks.remove(give_way)
