// One matrix in four kinds of buffer. encodings_as_layouts.py says what each encoding means.
!columns = tensor<2x3xi32, "column-major">
!padded = tensor<2x3xi32, "padded">
!tiled = tensor<2x3xi32, "tiled">
!shared = tensor<2x3xi32, "shared">

func.func @main() {
  %weights = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : !columns
  %twice = arith.addi %weights, %weights : !columns
  %padded = tensor.cast %twice : !columns to !padded
  %tiled = tensor.cast %padded : !padded to !tiled
  %shared = tensor.cast %tiled : !tiled to !shared
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tensor.extract %shared[%c1, %c0] : !shared
  vector.print %x : i32
  return
}
