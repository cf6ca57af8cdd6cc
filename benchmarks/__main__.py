"""Runs one benchmark by name: `python -m benchmarks speed` is `python -m benchmarks.speed`."""

import runpy
import sys

BENCHMARKS = {
    "speed": "time and memory of whole processes, beside mlir-opt",
    "memory": "peak and bytes copied on the real models, beside mlir-opt and others",
    "deployment": "workspace and out params beside the peak, and the run time with no heap",
    "fitting": "peak, arithmetic and run time under --fit min",
    "execution": "run time and run-time peak of the compiled models",
    "race": "run time of kernels under common lowerings, and what is left in their loops",
    "packing": "size of the arena on hard and on large problems",
    "dynamic": "run-time memory of a model with dynamic sizes, with and without an arena",
    "shapes": "print one generated module",
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in BENCHMARKS:
        listing = "\n".join(f"  {name:12}{summary}" for name, summary in BENCHMARKS.items())
        sys.exit(f"usage: python -m benchmarks NAME [ARGUMENTS]\n\n{listing}")
    runpy.run_module(f"benchmarks.{sys.argv.pop(1)}", run_name="__main__")
