"""What each modelled op does to its tensors, in words, for `insitu ops`."""

from insitu.api.custom_ops import CheckedDescribe
from insitu.dialects.control_like import describe_branch, describe_loop, describe_yield
from insitu.dialects.function_like import describe_call
from insitu.program.models import REGISTRY, UNKNOWN, Effect, Model

# Words for the built-in ops whose `effects` do not tell all, each followed by those ops' names.
_WORDS = {
    "reads each input; updates each output, or overwrites it where its map covers it and the body "
    "ignores it": "linalg.* linalg.copy linalg.generic linalg.map linalg.reduce",
    "overwrites its output; can be repeated instead of copied": "linalg.fill",
    "reads each operand elementwise; each result is new": "arith.* math.* tensor.bitcast",
    "the result is either operand, or is chosen elementwise by a tensor": "arith.select",
    "the result is read-only memory": "arith.constant ml_program.global_load_const",
    "the result is a view of operand 0": "tensor.cast tensor.collapse_shape tensor.expand_shape "
    "tensor.extract_slice tensor.reshape",
    "the result is new and has no contents": "tensor.empty ub.poison",
    "the result is new": "tensor.from_elements tensor.generate tensor.splat",
    "the result is new, with a copy of its operand if it has one": "bufferization.alloc_tensor",
    "reads its operands; the result is new": "tensor.concat tensor.gather tensor.pad",
    "reads operand 0": "tensor.extract vector.gather vector.transfer_read",
    "looks only at the shape": "tensor.dim tensor.rank",
    "copies operand 0 to a window of operand 1": "tensor.insert_slice tensor.parallel_insert_slice",
    "copies operand 0 to operand 1, a tensor or memref": "bufferization.materialize_in_destination",
    "updates operand 1, or overwrites it if that has one element": "tensor.insert",
    "updates operand 0, giving result 0": "vector.scatter",
    "updates operand 1, or overwrites it where the vector covers it": "vector.transfer_write",
    "does what the masked op does": "vector.mask vector.yield",
    "hands the buffer to ops on memrefs, which may write it unless it is `read_only`": (
        "bufferization.to_buffer"
    ),
    "the result is the memref if it is `restrict`, and else a copy": "bufferization.to_tensor",
    "frees the buffer if `deallocate` is off, and else does nothing": (
        "bufferization.dealloc_tensor"
    ),
    "if it reduces tensors, a nest of `scf.for` carries each total": "scf.parallel scf.reduce",
    "updates each shared output": "scf.forall scf.forall.in_parallel",
    "its kernel only reads its tensors": "gpu.launch_func",
    "reads and writes every argument": "func.call_indirect",
    "gives the function the signature of a public one": "func.constant",
    "reads its inputs; updates each output": "tm_tensor.scatter tm_tensor.sort tm_tensor.topk "
    "iree_linalg_ext.arg_compare iree_linalg_ext.attention iree_linalg_ext.fft "
    "iree_linalg_ext.map_store iree_linalg_ext.scatter iree_linalg_ext.topk",
    "reads its inputs; overwrites its output": "iree_linalg_ext.map_load tm_tensor.attention",
    "reads its input; overwrites its output; updates its accumulator": (
        "iree_linalg_ext.scan tm_tensor.scan"
    ),
    "reads its inputs; overwrites its output, or updates it under a mask": "iree_linalg_ext.gather",
    "reads its inputs; overwrites each output, or updates it if there are no inputs": (
        "iree_linalg_ext.sort"
    ),
    "becomes a `memref.global`": "ml_program.global",
    "the result is the global's memory, or a copy if a store comes too soon": (
        "ml_program.global_load"
    ),
    "copies its operand to the global": "ml_program.global_store",
}
_BY_NAME = {name: words for words, names in _WORDS.items() for name in names.split()}
_FUNCTION = "a function: it gets a summary, and takes and returns memrefs"
_BY_KIND: dict[object, str] = {
    describe_call: "a call: does what the callee's summary says",
    describe_branch: "a branch: passes its tensors to the region or block that runs",
    describe_loop: "a loop: passes its tensors round",
    describe_yield: "a return: passes its operands on, with no copy unless two would clash",
}


def catalog() -> dict[str, str]:
    """What each op does, by name. `dialect.*` stands for each op of it that is not listed."""
    models = REGISTRY.by_name | {f"{name}.*": each for name, each in REGISTRY.by_dialect.items()}
    rows: dict[str, str] = {}
    for key in sorted(models):  # `name#variant` follows `name`, which speaks for both.
        rows.setdefault(key.partition("#")[0], _from_effects(models[key]))
    rows |= {name: _FUNCTION for name, traits in REGISTRY.traits.items() if traits.signature}
    for name in rows.keys() & _BY_NAME.keys():
        if name not in models or not models[name].is_users:
            rows[name] = _BY_NAME[name]
    return {name: rows[name] for name in sorted(rows.keys() - {UNKNOWN})}


def _from_effects(model: Model) -> str:
    if words := _BY_KIND.get(getattr(model.describe, "func", model.describe)):
        return words
    parts = [
        _words(effect, f"operand {number}", f"result {effect.result}")
        for number, effect in model.effects.items()
    ]
    if model.outs is not None:
        parts.append(_words(model.outs, "its last operands", "its results"))
    describe = model.describe.own if isinstance(model.describe, CheckedDescribe) else model.describe
    if describe is not None:
        parts.append(f"its `describe` function decides{' the rest' if parts else ''}")
    else:
        parts.append("reads any other operand" if parts else "reads its operands; results are new")
    return "; ".join(parts)


def _words(effect: Effect, operand: str, result: str) -> str:
    if effect.is_view:
        return f"{result} is a view of {operand}"
    if effect.elementwise:
        operand += " elementwise"
    if effect.must_be_in_place:
        operand += " in place"
    if not effect.writes:
        return f"reads {operand}"
    return f"{'updates' if effect.reads else 'overwrites'} {operand}, giving {result}"
