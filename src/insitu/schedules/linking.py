"""Links the sequences of a transform library into a script, by MLIR's rules.

The bindings have a call for this, but it aborts the process if a sequence draws a warning.
"""

from itertools import count

from insitu.schedules.scripts import SEQUENCE
from insitu.support.bindings import IrOperation, bindings_of, items
from insitu.support.editing import children_of, entry_of, has_body, symbol_name, visibility_of
from insitu.support.errors import InsituError, Note, place_of
from insitu.support.verifying import require_valid, without_warnings

_CANNOT = "cannot link the library's sequences: "
_EFFECTS = ("transform.consumed", "transform.readonly")


def link(script: IrOperation, library: IrOperation) -> None:
    """Adds copies of the library's symbols to the script.

    A public sequence takes the place of its declaration. A private one that clashes is renamed.
    """
    ir = bindings_of(script)
    spare = ir.Module.create(library.location)
    copy = library.clone(ir.InsertionPoint(spare.body)).operation
    present, added = _symbols_of(script), _symbols_of(copy)
    for name in [name for name in added if name in present]:
        old, new = present[name], added[name]
        if _is_declaration_of(old, new):
            _resolve(old, new)
        elif _is_declaration_of(new, old):
            _resolve(new, old)
        elif private := [op for op in (new, old) if visibility_of(op) == "private"]:
            names = (f"{name}_{number}" for number in count())
            rename(private[0], next(n for n in names if n not in present and n not in added))
        else:
            raise _clash(new, old, "is defined twice", "keep one of them, or make one private")
    for symbol in _symbols_of(copy).values():
        entry_of(script).append(symbol)
    with without_warnings(script.context):
        require_valid(script, "correct the sequences: they must be valid together", _CANNOT)


def rename(symbol: IrOperation, name: str) -> None:
    """Renames it and its uses."""
    table, old = bindings_of(symbol).SymbolTable, symbol_name(symbol)
    for user in children_of(symbol.parent):
        table.replace_all_symbol_uses(old, name, user)
    table.set_symbol_name(symbol, name)


def _symbols_of(module: IrOperation) -> dict[str, IrOperation]:
    named = (op for op in children_of(module) if "sym_name" in op.attributes)
    return {symbol_name(op): op for op in named}


def _is_declaration_of(op: IrOperation, other: IrOperation) -> bool:
    if op.name != other.name or "function_type" not in op.attributes or has_body(op):
        return False
    return visibility_of(other) == "public" or not has_body(other)


def _resolve(declared: IrOperation, defined: IrOperation) -> None:
    """Erases the declaration, which must have the signature of the definition."""
    is_same = declared.attributes["function_type"] == defined.attributes["function_type"]
    if not is_same or _effects_of(declared) != _effects_of(defined):
        way_out = "give both the same types, and the same consumed and readonly arguments"
        raise _clash(declared, defined, "is declared with another signature", way_out)
    declared.erase()


def _effects_of(function: IrOperation) -> set[tuple[int, str]]:
    if function.name != SEQUENCE or "arg_attrs" not in function.attributes:
        return set()
    arguments = enumerate(items(function.attributes["arg_attrs"]))
    return {(n, effect) for n, given in arguments for effect in _EFFECTS if effect in given}


def _clash(op: IrOperation, other: IrOperation, problem: str, way_out: str) -> InsituError:
    notes = [Note("the other one", place_of(other.location)), Note(way_out)]
    message = f"{_CANNOT}@{symbol_name(op)} {problem}"
    return InsituError(message, place_of(op.location), notes)
