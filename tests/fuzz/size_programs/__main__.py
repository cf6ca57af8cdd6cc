"""Runs many programs that compute their sizes, and stops at the first that is wrong."""

from argparse import ArgumentParser
from collections import Counter

from . import SETTINGS, outcomes, sample


def main():
    parser = ArgumentParser("python -m tests.fuzz.size_programs", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    arguments, totals = parser.parse_args(), Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        print(seed, dict(totals), end="\r", flush=True)
        text, runs = sample(seed)
        for options in SETTINGS if runs else ():
            totals += outcomes(text, runs, options)
    print(f"\n{dict(totals)}")


if __name__ == "__main__":
    main()
