// A fill of the static cast of a dynamic poison needs a buffer of the cast's size.
// EXPECT: 1 1

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %p = ub.poison : tensor<?xi32>
  %s = tensor.cast %p : tensor<?xi32> to tensor<4xi32>
  %r = linalg.fill ins(%k1 : i32) outs(%s : tensor<4xi32>) -> tensor<4xi32>
  %p47 = tensor.extract %r[%c0] : tensor<4xi32>
  vector.print %p47 : i32
  %p48 = tensor.extract %r[%c1] : tensor<4xi32>
  vector.print %p48 : i32
  return
}
