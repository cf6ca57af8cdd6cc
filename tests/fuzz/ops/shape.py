"""`shape.assuming`."""

from ..edges import choose_slots, receive, yielding_region
from ..rules import statement
from ..values import listed


@statement("shape", weight=1, nests=True)
def assuming(b):
    witness = b.op("shape.const_witness true", "!shape.witness", lambda f: True)
    slots = choose_slots(b)
    body = yielding_region(b, slots, "shape.assuming_yield")
    return receive(b, b.ops(f"shape.assuming {witness} -> ({listed(slots)}) {body}", slots, body))
