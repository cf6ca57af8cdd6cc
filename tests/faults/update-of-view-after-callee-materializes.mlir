// A callee returns a view of what it has materialized, and the caller updates that view.
// EXPECT: 9 4 2 4
func.func private @f(%t: tensor<2xi32>) -> tensor<2xi32> {
  %a = linalg.add ins(%t, %t : tensor<2xi32>, tensor<2xi32>) outs(%t : tensor<2xi32>) -> tensor<2xi32>
  %r = bufferization.materialize_in_destination %a in %t : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %v = tensor.extract_slice %a[0][2][1] : tensor<2xi32> to tensor<2xi32>
  return %v : tensor<2xi32>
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
  %a = func.call @f(%t) : (tensor<2xi32>) -> tensor<2xi32>
  %u = tensor.insert %k9 into %a[%c0] : tensor<2xi32>
  %p1_0 = tensor.extract %u[%c0] : tensor<2xi32>
  vector.print %p1_0 : i32
  %p1_1 = tensor.extract %u[%c1] : tensor<2xi32>
  vector.print %p1_1 : i32
  %p2_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %p2_0 : i32
  %p2_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %p2_1 : i32
  return
}
