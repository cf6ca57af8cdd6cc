"""Counts, by op, the writes that the analysis puts in place and those that get another buffer.

python examples/analysis_extension.py [FILE]    (default: examples/models/mlp_train.mlir)
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from mlir import ir

import insitu


class WriteTally(insitu.Extension):
    def __init__(self):
        self.in_place, self.out_of_place = Counter(), Counter()

    def on_in_place(self, operand):
        self.in_place[operand.op.name] += operand.writes

    def on_out_of_place(self, operand):
        self.out_of_place[operand.op.name] += operand.writes


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=Path(__file__).parent / "models/mlp_train.mlir")
path = parser.parse_args().file
try:
    module = ir.Module.parse(Path(path).read_text("utf-8-sig"), ir.Context())
    tally = insitu.analyze(module).extension(WriteTally)
except (OSError, UnicodeError, ir.MLIRError, insitu.InsituError) as error:
    sys.exit(f"cannot analyze {path}: {error}")
for name in sorted(tally.in_place + tally.out_of_place):
    print(f"{name}: {tally.in_place[name]} in place, {tally.out_of_place[name]} out of place")
