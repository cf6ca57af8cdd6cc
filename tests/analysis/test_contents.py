"""What is known of a value's contents, and whether anything reads them."""

from tests.stages import Subject


def test_views_of_empty_tensors_and_splats_are_the_same():
    s = Subject("""func.func @f(%x: i32) -> (!H, !H) {
        %empty = tensor.empty() : !T
        %nothing = tensor.extract_slice %empty[0] [2] [1] : !T to !H
        %filled = linalg.fill ins(%x : i32) outs(%empty : !T) -> !T
        %half = tensor.extract_slice %filled[0] [2] [1] : !T to !H
        return %nothing, %half : !H, !H }""")
    contents = s.problem().contents
    assert s["%nothing"] in contents.undefined and s["%filled"] not in contents.undefined
    assert contents.splats[s["%half"]] is contents.splats[s["%filled"]]


def test_an_update_ends_a_splat():
    s = Subject("""func.func @f(%x: i32, %y: i32, %i: index) -> !T {
        %filled = tensor.splat %x : !T
        %updated = tensor.insert %y into %filled[%i] : !T
        return %updated : !T }""")
    assert set(s.problem().contents.splats) == {s["%filled"]}


def test_a_view_reads_only_if_its_result_is_read():
    s = Subject("""func.func @f(%t: !T, %u: !T, %x: i32) -> (!H, !H) {
        %shown = tensor.extract_slice %t[0] [2] [1] : !T to !H
        %scratch = tensor.extract_slice %u[0] [2] [1] : !T to !H
        %filled = linalg.fill ins(%x : i32) outs(%scratch : !H) -> !H
        return %shown, %filled : !H, !H }""")
    contents = s.problem().contents
    assert s["%t"] in contents.read and s["%shown", 0] in contents.needed
    assert s["%u"] not in contents.read and s["%scratch", 0] not in contents.needed


def test_a_phi_is_undefined_only_if_all_that_arrives_is():
    s = Subject("""func.func @f(%t: !T, %c: i1) -> (!T, !T) {
        %empty = tensor.empty() : !T
        %both = arith.select %c, %empty, %empty : !T
        %one = arith.select %c, %empty, %t : !T
        return %both, %one : !T, !T }""")
    undefined = s.problem().contents.undefined
    assert s["%both"] in undefined and s["%one"] not in undefined
