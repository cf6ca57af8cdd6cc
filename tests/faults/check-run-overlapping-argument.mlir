// check --run draws only inputs that the argument's layout can hold.
// RUN: insitu check --run %s

func.func @f(%m: memref<2x2xf32, strided<[0, 1]>>, %i: index) -> tensor<2x2xf32> {
  %t = bufferization.to_tensor %m restrict : memref<2x2xf32, strided<[0, 1]>> to tensor<2x2xf32>
  return %t : tensor<2x2xf32>
}
