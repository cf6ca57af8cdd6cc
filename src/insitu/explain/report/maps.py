"""The parts of the page that show how a function's arenas, workspaces and out params are filled."""

from collections.abc import Mapping
from heapq import nlargest

from insitu.explain.needs import FORMULA_WIDTH, row_title
from insitu.explain.report.charts import Box, Chart
from insitu.explain.report.markup import Html, aside, folded_table, join, tag
from insitu.explain.spaces import space_name
from insitu.explain.tenancy import Tenants
from insitu.explain.wording import counted, shortened, size_text
from insitu.memory.storage import Storage
from insitu.plan.result import FunctionPlan
from insitu.program.formulas import Size, evaluate, inputs_of, spell
from insitu.support.usage import Usage

MAX_ARENAS = 32  # A function has one for each memory space.
MAX_BOXES = 20_000
MAX_OUT_PARAMS = 200
MAX_NAMES = 6
SHADES = 5
SAMPLE_SIZE = 32  # stands for each dynamic size, so that there is something to draw


def arena_maps(plan: FunctionPlan, tenants: Tenants, file: str, *, is_requested: bool) -> Html:
    """`plan` is made with an arena or workspace, whether or not the user asked for one."""
    note = "" if is_requested else ", as --arena would pack it"
    parts, rows = [], plan.edits.arenas
    for row in rows[:MAX_ARENAS]:
        title = row_title(row)
        parts += [tag("h4", title[0].upper() + title[1:] + note), _map(plan, row, tenants, file)]
    if (more := len(rows) - MAX_ARENAS) > 0:
        parts.append(aside(f"Not drawn: {counted(more, 'more memory space')}."))
    return join(parts or [tag("h4", f"Arena{note}"), aside("None: no temporary needs one.")])


def _map(plan: FunctionPlan, row: Storage, tenants: Tenants, file: str) -> Html:
    inside = tenants[row]
    sizes = [row.bytes, *(size for each in inside for size in (each.offset, each.size))]
    inputs = inputs_of(sizes)
    number = dict(zip(sizes, evaluate(sizes, dict.fromkeys(inputs, SAMPLE_SIZE)), strict=True))
    chart, shapes = Chart(plan, number[row.bytes], file), []
    for n, each in enumerate(nlargest(MAX_BOXES, inside, key=lambda each: number[each.size])):
        (name, type_, place), offset, size = each.label, number[each.offset], number[each.size]
        text = f"{name}: {type_ and type_ + ', '}{size_text(size)} at offset {offset:,}"
        text += f", line {place.line}" if place else ""
        shapes.append(
            chart.box(Box(each.start, each.end, offset, size, text), f"shade{n % SHADES}")
        )
    live = Usage((each.start, each.end, number[each.size]) for each in inside).peak
    text = (
        f"{counted(len(inside), 'buffer')} in {size_text(number[row.bytes])}, of which at most "
        f"{size_text(live)} is live at once. Each box is a lifetime at its offset; point at one "
        "for its name."
    )
    if len(inside) > MAX_BOXES:
        text += f" The largest {MAX_BOXES:,} are drawn."
    details = []
    if inputs:
        text += f" Its size is dynamic, and it is drawn with {SAMPLE_SIZE} for each input size."
        formula = tag("code", spell(row.bytes, FORMULA_WIDTH))
        details.append(tag("details", tag("summary", "Its size in bytes"), formula))
    picture = chart.svg(
        f"The {row_title(row)}: lifetime against offset", tag("g", *shapes, class_="boxes")
    )
    return join([picture, aside(text), *details])


def out_param_table(outs: Mapping[int, Storage], tenants: Tenants) -> Html:
    rows = []
    for index, out in list(outs.items())[:MAX_OUT_PARAMS]:
        names = [each.label.name for each in sorted(tenants[out], key=lambda each: each.start)]
        if len(names) > MAX_NAMES:  # The last ones are kept, since the result comes last.
            names[: 1 - MAX_NAMES] = [f"{len(names) - MAX_NAMES + 1:,} others"]
        held = tag("code", ", ".join(names)) if names else "only a copy of the result"
        type_ = tag("code", shortened(str(out.type.in_mlir())))
        rows.append([str(index), type_, space_name(out.type.space), held, _amount(out.bytes)])
    if not rows:
        return Html()
    headings, numeric = ("result", "type", "space", "holds, in turn", "size"), range(4, 5)
    return join(
        [tag("h4", "Out params"), folded_table(headings, rows, numeric, len(outs), "first")]
    )


def _amount(size: Size) -> str:
    return size_text(size) if isinstance(size, int) else f"{spell(size)} bytes"
