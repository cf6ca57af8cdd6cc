"""What the tests of the bufferizer share. The checker is on in all of it."""

import cProfile
import pstats
from collections import Counter
from contextlib import contextmanager
from copy import copy
from dataclasses import fields
from pathlib import Path

import numpy as np
from mlir import ir

import insitu
from insitu.api.compiling import compile_module
from insitu.program.models import REGISTRY
from insitu.runtime.heap import CheckingHeap
from insitu.support.options import UPSTREAM_CONVENTIONS, Options

ROOT = Path(__file__).parent.parent
HEAP_OPS = {"memref.alloc", "memref.realloc", "memref.dealloc", "bufferization.clone"}
DROP_IN = {**UPSTREAM_CONVENTIONS, "bufferize_function_boundaries": True}
NO_HEAP = {"out_params": True, "workspace": True}

CONTEXT = ir.Context()
CONTEXT.enable_multithreading(False)
CONTEXT.allow_unregistered_dialects = True


@contextmanager
def own_registry():
    """Forgets the ops that are declared meanwhile."""
    before = {field.name: getattr(REGISTRY, field.name) for field in fields(REGISTRY)}
    for name, value in before.items():
        setattr(REGISTRY, name, copy(value))
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(REGISTRY, name, value)


def parse(text):
    """`!T` is short for the tensor type that most tests use."""
    return ir.Module.parse(f"!T = tensor<4xi32> {text}" if "!T" in text else text, CONTEXT)


def bufferized(text, **options):
    module = parse(text)
    insitu.bufferize(module, **{"verify": True, **options})
    module.operation.verify()
    return module


def ops_in(module, function=None):
    """How often each op occurs, in the module or in one function."""
    names = Counter()

    def note(op):
        names[op.name] += 1
        return ir.WalkResult.ADVANCE

    (ir.SymbolTable(module.operation)[function] if function else module).operation.walk(note)
    return names


def copies(text, function=None, **options):
    return ops_in(bufferized(text, **options), function)["memref.copy"]


def allocations(text, function=None, **options):
    return ops_in(bufferized(text, **options), function)["memref.alloc"]


def work_of(function, *arguments, **keywords):
    """How many calls it makes. Unlike its time, that is the same on a busy machine."""
    profile = cProfile.Profile()
    profile.runcall(function, *arguments, **keywords)
    return pstats.Stats(profile).total_calls


class Compiled:
    """Calls @main on a checking heap. Lists become int32 arrays, and results become lists."""

    def __init__(self, text, **options):
        self.heap, self.printed = CheckingHeap(), []
        self.program = compile_module(
            parse(text),
            Options(**{"verify": True, **options}),
            heap=self.heap,
            on_print=self.printed.append,
            opt_level=0,
        )

    def __call__(self, *arguments):
        arrays = [np.array(x, np.int32) if isinstance(x, list) else x for x in arguments]
        returned = self.program.main(*arrays)
        assert self.heap.report().is_clean, self.heap.report()
        if isinstance(returned, tuple):
            return tuple(np.asarray(result).tolist() for result in returned)
        return np.asarray(returned).tolist()
