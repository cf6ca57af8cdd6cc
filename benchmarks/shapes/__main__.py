"""Prints one generated module."""

import sys
from argparse import ArgumentParser

from benchmarks.shapes import ALL_SHAPES
from benchmarks.shapes.networks import network_with_weights


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("name", choices=[*ALL_SHAPES, "weights"])
    parser.add_argument("size", type=int, help="about how many ops; for 'weights', how many MiB")
    parser.add_argument("--steps", action="store_true", help="the size counts steps, not ops")
    arguments = parser.parse_args()
    if arguments.size < 1:
        parser.error("the size must be positive")
    if arguments.name == "weights":
        lines = network_with_weights(arguments.size)
    else:
        shape = ALL_SHAPES[arguments.name]
        lines = shape.lines(arguments.size if arguments.steps else shape.steps_for(arguments.size))
    sys.stdout.writelines(f"{line}\n" for line in lines)


if __name__ == "__main__":
    main()
