"""The long run: `python -m tests.fuzz [COUNT] [--first SEED]`."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.fuzz.harness import ORDERS, assert_seed


def failure(seed):
    try:
        assert_seed(seed, ORDERS)
    except Exception as error:
        return f"seed {seed}: {type(error).__name__}: {error}"
    return None


def main():
    parser = argparse.ArgumentParser(description="Checks and runs random programs.")
    parser.add_argument("count", nargs="?", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    failed = 0
    with ProcessPoolExecutor() as pool:
        for message in filter(None, pool.map(failure, seeds, chunksize=25)):
            print(message, flush=True)
            failed += 1
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
