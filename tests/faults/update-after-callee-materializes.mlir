// A callee materializes %a in %m and returns %a. The caller's update of %a must not change %m.
// EXPECT: 9 4 2 4
func.func private @f(%t: tensor<2xi32>) -> tensor<2xi32> {
  %a = linalg.add ins(%t, %t : tensor<2xi32>, tensor<2xi32>) outs(%t : tensor<2xi32>) -> tensor<2xi32>
  %r = bufferization.materialize_in_destination %a in %t : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %a : tensor<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  %t = bufferization.to_tensor %m restrict writable : memref<2xi32> to tensor<2xi32>
  %a = func.call @f(%t) : (tensor<2xi32>)->tensor<2xi32>
  %u = tensor.insert %k9 into %a[%c0] : tensor<2xi32>
  %v12_0 = tensor.extract %u[%c0] : tensor<2xi32>
  vector.print %v12_0 : i32
  %v12_1 = tensor.extract %u[%c1] : tensor<2xi32>
  vector.print %v12_1 : i32
  %v13_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %v13_0 : i32
  %v13_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %v13_1 : i32
  return
}
