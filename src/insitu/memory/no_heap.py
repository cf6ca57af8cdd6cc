"""Refuses a function that has a workspace, and still needs the heap.

Without out params, a result that a public function returns is its caller's and lies on the heap.
So does whatever takes turns with it, and any memref of the input that can get no lease.
"""

from collections.abc import Iterator, Mapping

from insitu.memory.families import is_phi
from insitu.memory.frames import CallChains
from insitu.memory.ownership import Owners
from insitu.memory.provisions import is_public, why_fixed
from insitu.memory.storage import Homeless, Homes, Pool, Source, Storage
from insitu.program.nodes import Block, Buffer, Function, Op, Operand, op_of, start_of
from insitu.program.side_effects import Role
from insitu.support.errors import InsituError, Note


def require_no_heap(
    owners: Owners, homes: Homes, homeless: Mapping[Buffer | Op, Homeless], chains: CallChains
) -> None:
    assigned = owners.assignment
    function, options = assigned.flow.function, assigned.problem.options
    may_return = not options.out_params and (is_public(function) or function.address_taken)
    allowed = {Homeless.RETURNED} if may_return else set()
    allowed |= set() if options.out_params else {Homeless.CALLED}
    given = {assigned.buffers[memref] for memref in function.exposed if memref.escapes}
    own = {*given, *(each.op for each in function.tenures if each.role is not Role.CALL)}
    new = (o for o in assigned.new if assigned.allocates(o) and o.op not in assigned.omitted)
    made: list[Buffer | Op] = [o for o in new if o in assigned.flow.value and o not in given]
    made += (supply.at for supply in homes.supplies)
    unending = dict.fromkeys(made, Homeless.UNENDING)  # unless it has a home, or another reason
    for node, why in sorted({**unending, **homeless}.items(), key=lambda pair: _start(pair[0])):
        is_housed = node in homes.inside or node in homes.pooled or node in homes.reused
        if why not in allowed and not is_housed and (options.out_params or node not in own):
            raise _needs_heap(node, why, function)
    for operand, out, *_ in homes.deliveries if options.out_params else ():
        if out.source is Source.RESULT:
            raise _needs_heap(operand, Homeless.RETURNED, function)
    _require_static_globals(function, homes, chains)


def _start(node: Buffer | Op) -> int:
    return node.start if isinstance(node, Op) else start_of(node)


def _needs_heap(node: Buffer | Op, why: Homeless, function: Function) -> InsituError:
    op = node if isinstance(node, Op) else node.op
    place = op.place if op else function.place
    if isinstance(node, Op) and node not in function.calls:
        problem, way_out = why.value
        notes = [Note(way_out), Note("or make it with memref.alloca")]
        return InsituError(f"the workspace cannot hold this '{node.name}': {problem}", place, notes)
    if isinstance(node, Op):
        what = f"what @{node.detail} needs at this call"
    elif isinstance(node, Operand):
        what = f"the buffer for '{node.op.name}'"
    elif op:
        what = f"the result of '{op.name}'"
    else:
        what, place = "this block argument", node.place or place
    if why is Homeless.RETURNED and why_fixed(function):
        why = Homeless.FIXED
    elif why is Homeless.RETURNED and not is_public(function):
        # Nothing else keeps a private function from taking an out param.
        why = Homeless.RECURSIVE if function.recursive else Homeless.UNSIZED
    problem, way_out = why.value
    return InsituError(f"the workspace cannot hold {what}: {problem}", place, [Note(way_out)])


def _require_static_globals(function: Function, homes: Homes, chains: CallChains) -> None:
    way_out = [Note("use --workspace, so that each caller passes its own")]
    for storage in (each for each in homes.storages if each.source is Source.GLOBAL):
        if function in chains.concurrent:
            message = f"@{function.name} has a global workspace, but may run many times at once"
            raise InsituError(message, function.place, way_out)
        if not isinstance(storage.bytes, int):
            first = min(_dynamic_makers(storage, homes), key=lambda op: op.start, default=None)
            message = "a global workspace cannot hold a buffer of dynamic size"
            raise InsituError(message, (first or function).place, way_out)


def _dynamic_makers(row: Storage, homes: Homes) -> Iterator[Op]:
    """The ops that take a dynamic number of the row's bytes."""
    rows = [row, *(each for each in homes.storages if each.home and each.home.storage is row)]
    made = [each for each, home in homes.inside.items() if home.storage in rows]
    for pool in (each for each in homes.pooling if isinstance(each, Pool)):
        if any(slot.home and slot.home.storage in rows for slot in pool.slots):
            made += (each for each in pool.members if not is_phi(each))
    for buffer in made:
        tensor = buffer.new_type if isinstance(buffer, Operand) else buffer.type
        if buffer.op and not tensor.is_static:
            yield buffer.op
    for call, _, home, size in homes.lends.values():
        if home and home.storage in rows and not isinstance(size, int):
            yield call
    for lease in homes.leases:
        if lease.homes[0].storage in rows and not isinstance(lease.room, int):
            yield op_of(lease.at)
    for part in rows[1:]:  # Its iterations are many, or those of a loop in it are.
        is_even = isinstance(part.bytes, int) and all(isinstance(n, int) for n in part.sizes)
        if isinstance(part.at, Block) and part.at.parent and not is_even:
            yield part.at.parent
