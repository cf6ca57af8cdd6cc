"""What the Python form of a program calls: MLIR's integer ops, and the checks that a run is defined."""

import operator

LONGEST = 3000


class Undefined(Exception):
    """The run divides by zero, makes a tensor of a wild size, or would take too long."""


def signed(number, width=64):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


SIGNED = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "divsi": truncated},
    **{"floordivsi": operator.floordiv, "ceildivsi": lambda a, b: -(-a // b)},
    **{"remsi": lambda a, b: a - truncated(a, b) * b, "minsi": min, "maxsi": max},
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **{"shli": operator.lshift, "shrsi": operator.rshift},
}
UNSIGNED = {
    **{"divui": operator.floordiv, "ceildivui": SIGNED["ceildivsi"], "remui": operator.mod},
    **{"minui": min, "maxui": max, "shrui": operator.rshift},
}
ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def require(holds):
    if not holds:
        raise Undefined


def compute(op, a, b, width):
    a, b = signed(a, width), signed(b, width)
    if "div" in op or "rem" in op:
        require(b != 0 and (a, b) != (-(2 ** (width - 1)), -1))
    require(op[:2] != "sh" or 0 <= b < width)
    found = SIGNED[op](a, b) if op in SIGNED else UNSIGNED[op](a % 2**width, b % 2**width)
    return signed(found, width)


def compare(predicate, a, b):
    if predicate[0] == "u":
        a, b = a % 2**64, b % 2**64
    return (
        ORDERS[predicate[1:]](a, b) if predicate[0] in "su" else getattr(operator, predicate)(a, b)
    )


def filled(number, size):
    require(0 <= size <= LONGEST)
    return [number] * size


def checked(tensor):
    require(len(tensor) <= LONGEST)
    return tensor


def trips(lower, upper, step):
    require(upper - lower <= 40 * step and upper < 2**62)
    return range(lower, upper, step)


def checksum(tensor):
    return signed(sum(x * (n + 1) for n, x in enumerate(tensor)), 32)
