"""Destinations are made early where the real peak allows, and a simpler model never costs more."""

from functools import cache

import pytest

from tests.plan.networks import Net, outcome

WIDTH = 128
ROW = WIDTH * 4  # bytes
KIB = 1024


class Model(Net):
    """Unless they are `folded`, weights lie behind transposes. A `detour` needs a large temporary."""

    def __init__(self, folded, detour):
        super().__init__()
        self._folded, self._detour, self._extra = folded, detour, []

    def weight(self, rows, columns):
        if self._folded:
            return self.argument(rows, columns)
        return self.transpose(self.argument(columns, rows))

    def layer(self, x, rows=None):
        mixed = x if rows is None else self.matmul(self.weight(rows, x.shape[0]), x)
        return self.tanh(self.matmul(mixed, self.weight(WIDTH, WIDTH)))

    def may_detour(self, place):
        if place == self._detour:
            self._extra.append(
                self.sum(self.matmul(self.argument(1024, 1), self.argument(1, 1024)))
            )

    def ending(self, *results):
        self.may_detour("after")
        return self.returning(*results, *self._extra)


def lstm(net, join=Net.concat, steps=12, batch=128):
    net.may_detour("before")
    inputs, h, c = (net.argument(rows, WIDTH) for rows in (steps * batch, batch, batch))
    w, u, outputs = net.weight(WIDTH, 4 * WIDTH), net.weight(WIDTH, 4 * WIDTH), []
    for step in range(steps):
        x = net.slice(inputs, step * batch, 0, batch, WIDTH)
        gates = net.add(net.matmul(x, w), net.matmul(h, u))
        i, f, g, o = (net.tanh(net.slice(gates, 0, n * WIDTH, batch, WIDTH)) for n in range(4))
        c = net.add(net.mul(f, c), net.mul(i, g))
        outputs.append(h := net.mul(o, net.tanh(c)))
        if step == 1:
            net.may_detour("within")
    return net.ending(join(net, outputs))


def lstm_of_insertions(net):
    return lstm(net, Net.inserted)


def dense_block(net):
    net.may_detour("before")
    features = net.layer(net.argument(256, WIDTH))
    for layer in range(6):
        features = net.concat([features, net.layer(features, 256)])
        if layer == 1:
            net.may_detour("within")
    return net.ending(net.layer(features, 64))


def u_net(net):
    net.may_detour("before")
    x, skips = net.argument(1024, WIDTH), []
    for rows in (1024, 512, 256):
        skips.append(x := net.layer(x, rows))
    x = net.layer(x, 128)
    net.may_detour("within")
    for skip in reversed(skips):
        x = net.layer(net.concat([skip, net.layer(x, skip.shape[0])]), skip.shape[0])
    return net.ending(x)


def pads(net):
    net.may_detour("before")
    x = net.argument(512, WIDTH)
    for layer in range(4):
        x = net.layer(x)
        if layer == 1:
            net.may_detour("within")
        x = net.layer(net.pad(x, 128), 512)
    return net.ending(x)


FAMILIES = [lstm, lstm_of_insertions, dense_block, u_net, pads]
SETTINGS = {"heap": {"reorder": False}, "arena": {"arena": True}}


@cache
def cost(family, setting, folded, detour):
    return outcome(family(Model(folded, detour)).text, **SETTINGS[setting])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_simpler_model_never_peaks_higher(family, setting):
    for detour in (None, "before", "within", "after"):
        simple = cost(family, setting, True, detour).peak
        assert simple <= cost(family, setting, False, detour).peak
        assert cost(family, setting, True, None).peak <= simple
    assert cost(family, setting, False, None).peak <= cost(family, setting, False, "within").peak


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("family", [lstm, lstm_of_insertions])
def test_the_steps_of_a_recurrence_are_built_in_their_sequence(family, folded):
    assert cost(family, "heap", folded, None).copies == 0


def test_only_the_steps_before_a_large_temporary_are_copied():
    found = cost(lstm, "heap", True, "within")
    assert found.copies == 2
    assert found.peak < 4096 * KIB + 4 * 128 * ROW


def test_a_dense_block_is_cut_once():
    assert cost(dense_block, "heap", True, None).copies == 0
    assert cost(dense_block, "heap", True, "within").copies == 1


def test_many_small_destinations_count_together():
    net = Net()
    small = [net.tanh(net.argument(1, WIDTH)) for _ in range(20)]
    large = net.sum(net.tanh(net.argument(512, WIDTH)))
    padded = [net.sum(net.pad(each, 60)) for each in small]
    found = outcome(net.returning(large, *padded).text, reorder=False)
    assert found.peak < 512 * ROW * 1.05 + 20 * ROW + 64 * KIB


def test_a_part_that_outlives_its_destination_does_not_hold_it():
    net = Net()
    small, large = net.tanh(net.argument(1, WIDTH)), net.tanh(net.argument(1024, WIDTH))
    total = net.sum(net.concat([large, small]))
    later = net.sum(net.tanh(net.argument(2048, WIDTH)))
    net.returning(total, later, net.sum(small))
    found = outcome(net.text, reorder=False)
    assert found.copies == 1
    assert found.peak < 2050 * ROW
    net.check_values(reorder=False)


def test_what_a_callee_needs_counts():
    text = """
    func.func private @large(%x: f32, %i: index) -> f32 {
      %t = tensor.splat %x : tensor<400000xf32>
      %y = tensor.extract %t[%i] : tensor<400000xf32>
      return %y : f32
    }
    func.func @main(%a: tensor<4xf32>, %x: f32, %i: index) -> tensor<100004xf32> {
      %part = arith.addf %a, %a : tensor<4xf32>
      %y = call @large(%x, %i) : (f32, index) -> f32
      %rest = tensor.splat %y : tensor<100000xf32>
      %r = tensor.concat dim(0) %part, %rest : (tensor<4xf32>, tensor<100000xf32>) -> tensor<100004xf32>
      return %r : tensor<100004xf32>
    }"""
    assert outcome(text, reorder=False)[1:] == (1600016, 1)


@pytest.mark.parametrize("family", [lstm_of_insertions, dense_block])
def test_a_model_that_is_cut_computes_the_same(family):
    family(Model(True, "within")).check_values(reorder=False)
