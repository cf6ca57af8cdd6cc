"""Functions of one type share the reading of their signature, but not what differs between them."""

from tests.stages import Subject

LAYOUT = "{bufferization.buffer_layout = strided<[2]>}"


def functions_of(text):
    return {function.name: function for function in Subject(text).program.functions}


def test_marks_belong_to_their_own_function():
    found = functions_of(
        """func.func @f(%t: !T {bufferization.writable = true}) { return }
        func.func @g(%t: !T) { return }
        func.func private @h(%t: !T) { return }"""
    )
    assert [found[name].is_writable(0, donate=False) for name in "fgh"] == [True, False, True]


def test_a_requested_layout_does_not_reach_a_function_whose_address_is_taken():
    found = functions_of(
        f"""func.func @f(%t: !T {LAYOUT}) {{ return }}
        func.func @g(%t: !T {LAYOUT}) {{
          %g = func.constant @g : (!T) -> ()
          return
        }}"""
    )
    assert found["f"].parameters[0].requested_layout.strides == (2,)
    assert found["g"].parameters[0].requested_layout is None
