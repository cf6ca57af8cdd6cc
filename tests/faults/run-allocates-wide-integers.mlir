// An i65 takes 16 bytes, in the size of an allocation as in the step between elements.
// RUN: insitu check %s --run

func.func @main(%t: tensor<4xi32>) -> tensor<4xi32> {
  %wide = arith.extsi %t : tensor<4xi32> to tensor<4xi65>
  %r = arith.trunci %wide : tensor<4xi65> to tensor<4xi32>
  return %r : tensor<4xi32>
}
