"""Prints a plan as text, op by op, for people and for tests. docs/explain.md has the format."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from insitu.coalesce.obstacles import Obstacle
from insitu.memory.storage import (
    Deliver,
    Delivery,
    Detour,
    Draw,
    Home,
    Lease,
    Lend,
    Pool,
    Pop,
    Slot,
    Source,
    Storage,
    Supply,
)
from insitu.plan import edits
from insitu.plan.result import FunctionPlan, Plan
from insitu.program.formulas import spell
from insitu.program.nodes import Block, Buffer, Op, Operand, Order, Origin, Reason, Value
from insitu.support.bindings import ops_in
from insitu.support.errors import place_of

SHOWN_LINES = 8
Names = Callable[[Value], str | None]  # what the user's text calls a value, if it tells


def dump_plan(plan: Plan, names: Names) -> Iterator[str]:
    for function, planned in plan.functions.items():
        if function.blocks and (function.name or function.values):
            yield f"@{function.path}" if function.name else "the module's own ops"
            yield from _Dump(planned, names).lines()


class _Dump:
    def __init__(self, plan: FunctionPlan, names: Names) -> None:
        self._plan = plan
        self._at: defaultdict[object, list[edits.Edit]] = defaultdict(list)
        for edit in plan.edits:
            self._at[edit.at].append(edit)
        self._names: dict[Buffer | Storage | Slot | None, str] = {}
        for number, value in enumerate(plan.values):
            letter = "m" if value.origin is Origin.MEMREF else "v"
            self._names[value] = names(value) or f"{letter}{number}"
        self._names.update((at, f"b{n}") for n, at in enumerate(plan.edits.allocs))
        clones = filter(plan.edits.clones.__contains__, plan.edits.draws)
        self._names.update((at, f"c{n}") for n, at in enumerate(clones))
        storages: list[Storage | Slot] = [*chain.from_iterable(plan.edits.storages.values())]
        storages += chain.from_iterable(plan.edits.slots.values())
        self._names.update((storage, f"s{n}") for n, storage in enumerate(storages))

    def lines(self) -> Iterator[str]:
        yield from self._edits("  ", None)
        disowned = self._plan.edits.disowned
        if count := sum(memref not in disowned for memref, _ in self._plan.function.abandoned):
            yield f"  free the memrefs that the input abandons: {count}"
        if gain := self._plan.gain:
            peak = "{} -> {} bytes".format(*gain.peaks) if gain.peaks else "lower"
            peak = peak if gain.is_peak_lower else "the same"
            yield f"  reordered: copies saved {gain.copies}, peak {peak}"
        for block in self._plan.function.blocks:
            yield from self._block(block, "  ")

    def _block(self, block: Block, indent: str) -> Iterator[str]:
        if len(block.region) > 1 or (block.parent and block.parent.regions[1:]):
            yield f"{indent}block"
        yield from self._values(indent, block.arguments)
        yield from self._edits(indent, block)
        for op in self._plan.ops_in(block):
            inner, of_op = f"{indent}  ", self._at[op]
            yield f"{indent}{_line(op)}: {op.name if op.ir else '(added)'}"
            yield from (inner + self._text(edit) for edit in of_op if type(edit) is not edits.Free)
            if op not in self._plan.edits.lends and (stray := self._stray(op)):
                yield f"{inner}alloc{stray}"
            if op in self._plan.edits.omitted:
                continue
            yield from self._edits(inner, *sorted(op.operands, key=Operand.is_inserted))
            for number, edge in enumerate(op.edges):
                label = f"on edge {number}: " if op.edges[1:] else ""
                yield from self._edits(inner + label, edge)
            for nested in (nested for region in op.regions for nested in region):
                yield from self._block(nested, inner)
            yield from self._values(inner, op.results)
            yield from (inner + self._text(edit) for edit in of_op if type(edit) is edits.Free)

    def _values(self, indent: str, values: list[Value]) -> Iterator[str]:
        for value in values:
            buffer, type_ = self._plan.buffers[value], self._plan.types[value].in_mlir()
            where = "" if buffer is value else f" in {self._names[buffer]}"
            yield f"{indent}{self._names[value]}{where}: {type_}"
            yield from self._edits(indent, value)

    def _edits(self, indent: str, *nodes: object) -> Iterator[str]:
        return (indent + self._text(edit) for node in nodes for edit in self._at[node])

    def _tensor(self, operand: Operand) -> str:
        return self._names.get(operand.value, "the result")

    def _listed(self, nodes: Iterable[Buffer | Slot]) -> str:
        return ", ".join(self._names[node] for node in nodes)

    def _text(self, edit: edits.Edit) -> str:
        name = self._names
        match edit:
            case Storage(at, type_, _, result, Source.HEAP):
                end = "after this loop" if at else "by the caller" if result else "on return"
                return f"alloc {name[edit]}: {self._typed(edit)}, to be freed {end}"
            case Storage(_, _, _, _, source, _, home):
                kind = source.name.lower().replace("_", " ")
                return f"{kind} {name[edit]}: {self._typed(edit)}{self._in(home)}"
            case Supply(at, out, home):
                return f"supply {name[at]} as an out param{self._in(home)}{self._stray(at)}"
            case Lend(at, workspace, home):
                where = self._in(home) or self._stray(at)
                return f"lend a workspace: {workspace.type.in_mlir()}{where}"
            case Lease(_, homes, room, _, _, _, alignment):
                offsets = " or ".join(spell(home.offset) for home in homes)
                aligned = f", aligned to {alignment}" if alignment else ""
                return (
                    f"lease {spell(room)} bytes, in {name[homes[0].storage]} at {offsets}{aligned}"
                )
            case Deliver(at, out, delivery, Detour() as detour):
                unless = " unless it is there" * (delivery is Delivery.COPY_UNLESS_THERE)
                return f"copy {self._tensor(at)} to {name[out]}{unless}: {detour.value[0]}"
            case Deliver(at, out):
                return f"deliver {self._tensor(at)}, which is in {name[out]} already"
            case Slot(home=home, room=room) if home is not None:
                return f"slot {name[edit]}: {spell(room)} bytes{self._in(home)}"
            case Slot(at, type_, _, _, donor):
                where = "on the stack" if isinstance(at, Block) else "for this loop"
                taken = f", unless {self._tensor(donor)} brings its own buffer" if donor else ""
                return f"slot {name[edit]}: {type_.in_mlir()}, {where}{taken}"
            case Pool(_, members, slots, _, leaving):
                onward = f", to be handed on to {self._listed(leaving)}" if leaving else ""
                return f"pool {self._listed(slots)} for {self._listed(members)}{onward}"
            case Draw(at, pool, _, int() as slot):
                return f"draw {name[at]} from {name[pool.slots[slot]]}"
            case Draw(at, _, avoids):
                apart = f", apart from {self._listed(avoids)}" if avoids else ""
                return f"draw {name[at]} from its pool{apart}"
            case edits.Alloc(at, _, type_, _, _, _, reuses, storage, offset):
                where = self._in(Home(storage, offset) if storage else None) + self._stray(at)
                where += f", in the memory of {name[reuses]}" if reuses else ""
                return f"alloc {name[at]} for {self._tensor(at)}: {type_.in_mlir()}{where}"
            case edits.Reorder(at, order):
                return f"move {moved_lines([(at, order)])}"
            case edits.Use(at, value):
                return f"use {name[value]} for {self._tensor(at)}"
            case edits.Copy(at, _, reason):
                return f"copy {self._tensor(at)} to {name[at]}: {self._why(reason)}"
            case edits.CopyInto(at, _, Obstacle.NEEDED, reason):
                return f"copy {self._tensor(at)} there: {self._why(reason)}"
            case edits.CopyInto(at, _, obstacle, reason):
                why = f"{obstacle.why}: {self._why(reason)}" if reason else obstacle.why
                return f"copy {self._tensor(at)} into its window: {why}"
            case edits.Fill(at):
                return f"fill the {'window' if at.inserted_at else 'buffer'} for {self._tensor(at)}"
            case edits.Overwrite(at, last, splat):
                kind = ", a splat" if splat else ""
                return f"overwrite all of {self._tensor(at)} by {name[last]}{kind}"
            case edits.View(op, view):
                return f"view {self._tensor(op.operands[0])}: {type(view).__name__.lower()}"
            case edits.Fold(_, recipe):
                return f"fold {name[recipe.constant.results[0]]}"
            case edits.Free(_, buffer, _, keeps_memory):
                return f"{'end' if keeps_memory else 'free'} {name[buffer]}"
            case edits.Defer(at):
                return f"defer {name[at]}: the return ends it on the paths that have not"
            case edits.Move(_, buffer):
                return f"move {name[buffer]}"
            case edits.CloneIfUnowned(_, _, reason, buffer):
                return f"move {name[buffer]}, or a clone if it is not owned: {self._why(reason)}"
            case edits.Own(at, ownership):
                return f"own {name[at]}: {ownership.name.lower()}"
            case edits.Spare(at) | edits.Drop(at):
                return f"{type(edit).__name__.lower()} {self._tensor(at)}"
        return _WORDS[type(edit)]

    def _typed(self, storage: Storage) -> str:
        size = "" if isinstance(storage.bytes, int) else f" of {spell(storage.bytes)} bytes"
        return f"{storage.type.in_mlir()}{size}"

    def _in(self, home: Home | None) -> str:
        return f", in {self._names[home.storage]} at {spell(home.offset)}" if home else ""

    def _stray(self, node: Buffer | Op) -> str:
        why = self._plan.homeless.get(node)
        return f", not in the arena: {why.value[0]}" if why else ""

    def _why(self, reason: Reason | None) -> str:
        if reason is None:
            return "requested"
        what = f"{reason.cause.value} {reason.limit}".rstrip()
        parts = [f"{what} ({self._names[reason.value]})" if reason.value in self._names else what]
        for role, operand in (("written", reason.write), ("read", reason.read)):
            parts += [f"{role} on line {_line(operand.op)}"] if operand else []
        return ", ".join(parts)


_WORDS: dict[type, str] = {
    Pop: "pop the stack at the end",
    edits.Forgo: "free nothing",
    edits.Omit: "omit",
    edits.Skip: "skip",
    edits.FillBorder: "fill only the border",
    edits.AssertApart: "assert that no stride is 0",
}


def _line(op: Op) -> int | str:
    return (op.place and op.place.line) or "?"


def moved_lines(orders: Iterable[tuple[Block, Order]]) -> str:
    """Such as `2 ops (lines 4, 7)`."""
    moved = []
    for block, order in orders:
        ops = list(ops_in(block.ir))
        moved += [ops[order.numbers[position]] for position in order.moved]
    places = (place_of(op.location) for op in moved)
    lines = [str(line) for line in sorted({place.line for place in places if place and place.line})]
    shown = ", ".join(lines[:SHOWN_LINES] + ["..."] * bool(lines[SHOWN_LINES:]))
    where = f" (line{'s' * bool(lines[1:])} {shown})" if lines else ""
    return f"{len(moved):,} op{'s' * bool(moved[1:])}{where}"
