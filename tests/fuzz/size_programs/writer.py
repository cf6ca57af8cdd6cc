"""Writes a random program twice, line by line: in MLIR, and in Python on `semantics`."""

import random
from contextlib import contextmanager

from .semantics import ORDERS, SIGNED, UNSIGNED

# The first 6 are small, and the first 11 fit in 32 bits.
NUMBERS = [0, 1, 2, 3, 5, 8, -1, -3, 127, 128, 300, 2**31, 2**32 + 2, 2**62, 2**63 - 1, -(2**63)]
COMMON = ["addi", "addi", "subi", "muli", "minsi", "maxsi", "divui", "remui"]
PREDICATES = ["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)]
PRELUDE = """!V = tensor<?xi32>  !M = tensor<?x?xi32>
func.func private @show(%v: !V) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = tensor.dim %v, %c0 : !V
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero) -> i32 {
    %x = tensor.extract %v[%i] : !V
    %next = arith.addi %i, %c1 : index
    %weight = arith.index_cast %next : index to i32
    %term = arith.muli %x, %weight : i32
    %b = arith.addi %a, %term : i32
    scf.yield %b : i32
  }
  vector.print %sum : i32
  return
}"""
PARAMETERS = "(%u: !V, %v: !V, %n: index, %m: index, %list: tensor<2xindex>)"


class Writer:
    """Names are the same in both languages, but for the `%`."""

    def __init__(self, seed):
        self.rng, self.mlir, self.python = random.Random(seed), [PRELUDE], []
        self.count, self.depth, self.callees = 0, 0, []
        for name in [*(f"f{n}" for n in range(self.rng.randrange(3))), "main"]:
            self.function(name)

    def line(self, mlir, python=None):
        self.mlir += ["  " * self.depth + mlir] * bool(mlir)
        self.python += ["  " * self.depth + python] if python else []

    def name(self):
        self.count += 1
        return f"x{self.count}"

    def let(self, mlir, python=None):
        name = self.name()
        self.line(f"%{name} = {mlir}", python and f"{name} = {python}")
        return name

    def constant(self, number, type_="index"):
        return self.let(f"arith.constant {number} : {type_}", str(number))

    def pick(self, names):
        return self.rng.choice(names[-3:] if self.rng.random() < 0.5 else names)

    def number(self):
        if self.rng.random() < 0.25:
            return self.constant(self.rng.choice(NUMBERS[: self.rng.choice([6, 6, 6, 16])]))
        return self.pick(self.numbers)

    def tensor(self):
        return self.pick(self.tensors)

    def dim(self, tensor):
        return self.let(f"tensor.dim %{tensor}, %{self.constant(0)} : !V", f"len({tensor})")

    def binary(self, op, a, b):
        return self.let(f"arith.{op} %{a}, %{b} : index", f"compute('{op}', {a}, {b}, 64)")

    def test(self, predicate, a, b):
        return self.let(
            f"arith.cmpi {predicate}, %{a}, %{b} : index", f"compare('{predicate}', {a}, {b})"
        )

    def condition(self):
        first = self.test(self.rng.choice(PREDICATES), self.number(), self.number())
        if self.rng.random() < 0.75:
            return first
        word, other = self.rng.choice(["and", "or"]), self.condition()
        return self.let(f"arith.{word}i %{first}, %{other} : i1", f"{first} {word} {other}")

    def size(self):
        """Often clamped, so that more runs are defined."""
        size, way = self.number(), self.rng.randrange(5)
        if way < 2:
            size = self.binary("maxsi", size, self.constant(0))
        if 0 < way < 4:
            limit = self.rng.choice([self.dim(self.tensor()), self.constant(13)])
            size = self.binary("minsi" if way == 1 else "minui", size, limit)
        return size

    @contextmanager
    def scope(self, tensors=(), numbers=()):
        outer = self.tensors, self.numbers
        self.tensors, self.numbers = [*outer[0], *tensors], [*outer[1], *numbers]
        self.depth += 1
        yield
        self.depth -= 1
        self.tensors, self.numbers = outer

    def body(self, length):
        """Gives a tensor and a number."""
        first = len(self.tensors)
        nesting = [self.branch, self.guarded, self.loop, self.loop, self.until, self.count_up]
        nesting *= self.depth < 3
        making = [self.splat, self.splat, self.pad, self.concat, self.slice, self.outer, self.add]
        for _ in range(self.rng.randint(1, length)):
            if self.rng.random() < 0.5:
                self.numbers.append(self.scalar())
            else:
                made = self.rng.choice(making + nesting + [self.call] * 2 * bool(self.callees))()
                self.tensors.append(made)
                self.numbers.append(self.dim(made))
        for each in self.tensors[first:]:
            self.line(f"func.call @show(%{each}) : (!V) -> ()", f"shown.append(checksum({each}))")
        return self.tensor(), self.pick(self.numbers)

    def function(self, name):
        self.tensors, self.numbers = [], []
        types = ["!V"] if name == "main" else ["!V", "index"]
        head = f"func.func {'private ' * (name != 'main')}@{name}{PARAMETERS} -> ({', '.join(types)}) {{"
        self.line(head, f"def {name}(u, v, n, m, list):")
        with self.scope(["u", "v"], ["n", "m"]):
            self.numbers += [self.dim("u"), self.dim("v")]
            results = self.body(10 if name == "main" else 5)[: len(types)]
            returned = f"return %{', %'.join(results)} : {', '.join(types)}"
            self.line(returned, f"return {', '.join(results)}")
        self.line("}")
        self.callees.append(name)

    def scalar(self):
        rng, a, b = self.rng, self.number(), self.number()
        op, way = (
            rng.choice(COMMON if rng.random() < 0.6 else [*SIGNED, *UNSIGNED]),
            rng.randrange(10),
        )
        if way == 0:
            at = self.constant(rng.randrange(2))
            data = self.let(f"tensor.extract %list[%{at}] : tensor<2xindex>", f"list[{at}]")
            return self.binary(rng.choice(["minsi", "minui", "remui", "andi"]), data, a)
        if way == 1:
            c = self.condition()
            return self.let(f"arith.select %{c}, %{a}, %{b} : index", f"{a} if {c} else {b}")
        if way == 2:
            width, cast = rng.choice([8, 32]), rng.choice(["index_cast", "index_castui"])
            x, y = (self.let(f"arith.index_cast %{each} : index to i{width}") for each in (a, b))
            z = self.let(f"arith.{op} %{x}, %{y} : i{width}", f"compute('{op}', {a}, {b}, {width})")
            return self.let(
                f"arith.{cast} %{z} : i{width} to index", z + f" % 2**{width}" * ("ui" in cast)
            )
        if way == 3:
            word, by = rng.choice(["floordiv", "ceildiv", "mod"]), rng.choice([2, 3, 8])
            self.line("", f"require(max(abs({a}), abs({b})) < 2**60)")
            part = {"floordiv": f"{a} // {by}", "ceildiv": f"-(-{a} // {by})", "mod": f"{a} % {by}"}
            results = f"affine_map<(a, b) -> (a {word} {by}, b - a)>"
            op = rng.choice(["min", "max"])
            return self.let(f"affine.{op} {results}(%{a}, %{b})", f"{op}({part[word]}, {b} - {a})")
        return self.binary(op, a, b)

    def word(self):
        return self.constant(self.count, "i32")

    def splat(self, size=None):
        word, size = self.word(), size or self.size()
        return self.let(f"tensor.splat %{word}[%{size}] : !V", f"filled({word}, {size})")

    def add(self):
        t = self.tensor()
        return self.let(f"arith.addi %{t}, %{t} : !V", f"[signed(2 * x, 32) for x in {t}]")

    def pad(self):
        t, word, size = self.tensor(), self.word(), self.size()
        body = f"{{ ^bb0(%i: index): tensor.yield %{word} : i32 }}"
        python = f"checked([{word}] + {t} + filled({word}, {size}))"
        return self.let(f"tensor.pad %{t} low[1] high[%{size}] {body} : !V to !V", python)

    def concat(self):
        a, b = self.tensor(), self.tensor()
        return self.let(f"tensor.concat dim(0) %{a}, %{b} : (!V, !V) -> !V", f"checked({a} + {b})")

    def slice(self):
        t, size = self.tensor(), self.number()
        if self.rng.random() < 0.7:
            size = self.binary("minui", size, self.dim(t))
        self.line("", f"require(0 <= {size} <= len({t}))")
        return self.let(f"tensor.extract_slice %{t}[0] [%{size}] [1] : !V to !V", f"{t}[:{size}]")

    def outer(self):
        """A tensor is repeated in rows, which are then joined."""
        t, rows = self.tensor(), self.size()
        empty = self.let(f"tensor.empty(%{rows}, %{self.dim(t)}) : !M")
        wide = self.let(f"linalg.broadcast ins(%{t} : !V) outs(%{empty} : !M) dimensions = [0]")
        joined = f"tensor.collapse_shape %{wide} [[0, 1]] : !M into !V"
        if self.rng.random() < 0.5:
            size = self.binary("muli", rows, self.dim(t))
            shape = self.let(f"tensor.from_elements %{size} : tensor<1xindex>")
            joined = f"tensor.reshape %{wide}(%{shape}) : (!M, tensor<1xindex>) -> !V"
        return self.let(joined, f"checked({t} * len(filled(0, {rows})))")

    def call(self):
        callee = self.rng.choice(self.callees)
        given = [self.tensor(), self.tensor(), self.number(), self.number(), "list"]
        types = "(!V, !V, index, index, tensor<2xindex>) -> (!V, index)"
        t, x = self.name(), self.name()
        self.line(
            f"%{t}, %{x} = func.call @{callee}(%{', %'.join(given)}) : {types}",
            f"{t}, {x} = {callee}({', '.join(given)})",
        )
        self.numbers.append(x)
        return t

    def pass_on(self, ends, values):
        self.line(
            f"scf.yield %{values[0]}, %{values[1]} : !V, index",
            f"{', '.join(ends)} = {', '.join(values)}",
        )

    def branch(self, condition=None, first=None):
        t, x, c = self.name(), self.name(), condition or self.condition()
        self.line(f"%{t}, %{x} = scf.if %{c} -> (!V, index) {{", f"if {c}:")
        with self.scope():
            self.pass_on((t, x), first() if first else self.body(4))
        self.line("} else {", "else:")
        with self.scope():
            self.pass_on((t, x), self.body(3))
        self.line("}")
        self.numbers.append(x)
        return t

    def guarded(self):
        """A division or a difference that only its branch makes sensible."""
        a, b, op = (
            self.dim(self.tensor()),
            self.number(),
            self.rng.choice(["divsi", "remui", "subi"]),
        )

        def make():
            size = self.binary("divui", self.binary(op, a, b), self.constant(2))
            return self.splat(size), size

        return self.branch(
            self.test("ule", b, a) if op == "subi" else self.test("sgt", b, self.constant(0)), make
        )

    def loop(self):
        t, x, i, a, b = (self.name() for _ in range(5))
        lower = self.number() if self.rng.random() < 0.2 else self.constant(0)
        upper, step = self.size(), self.constant(self.rng.choice([1, 1, 3]))
        inits = self.tensor(), self.number()
        self.line("", f"{a}, {b} = {', '.join(inits)}")
        carried = f"iter_args(%{a} = %{inits[0]}, %{b} = %{inits[1]}) -> (!V, index)"
        head = f"%{t}, %{x} = scf.for %{i} = %{lower} to %{upper} step %{step} {carried} {{"
        self.line(head, f"for {i} in trips({lower}, {upper}, {step}):")
        with self.scope([a], [i, b]):
            self.numbers.append(self.dim(a))
            self.pass_on((a, b), self.body(4))
        self.line("}", f"{t}, {x} = {a}, {b}")
        self.numbers.append(x)
        return t

    def until(self):
        """A while loop that halves a number."""
        names = [self.name() for _ in range(4)]
        inits, zero = (self.tensor(), self.size()), self.constant(0)
        return self.repeat(
            names, inits, "sgt", zero, lambda b: self.binary("divui", b, self.constant(2))
        )

    def count_up(self):
        """A while loop that counts to a limit."""
        names = [self.name() for _ in range(4)]
        inits, limit, step = (self.tensor(), self.constant(1)), self.size(), self.constant(2)
        predicate = self.rng.choice(["slt", "sle"])
        self.line("", f"trips(0, {limit}, 1)")
        return self.repeat(names, inits, predicate, limit, lambda b: self.binary("addi", b, step))

    def repeat(self, names, inits, predicate, limit, advance):
        """An `scf.while` that carries a tensor, and a number that it compares with the limit."""
        t, x, a, b = names
        self.line("", f"{a}, {b} = {', '.join(inits)}")
        carried = f"(%{a} = %{inits[0]}, %{b} = %{inits[1]}) : (!V, index) -> (!V, index)"
        head = f"while compare('{predicate}', {b}, {limit}):"
        self.line(f"%{t}, %{x} = scf.while {carried} {{", head)
        self.line(f"%{t}.more = arith.cmpi {predicate}, %{b}, %{limit} : index")
        self.line(f"scf.condition(%{t}.more) %{a}, %{b} : !V, index")
        self.line(f"}} do {{ ^bb0(%{a}: !V, %{b}: index):")
        with self.scope([a], [b]):
            self.pass_on((a, b), (self.body(4)[0], advance(b)))
        self.line("}", f"{t}, {x} = {a}, {b}")
        return t
