// A materialization in the result of an indirect call reaches its memory, or is refused.
// OR-REFUSED
// EXPECT: 7 8
func.func private @id(%t: tensor<2xi32>) -> tensor<2xi32> {
  return %t : tensor<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %k7 = arith.constant 7 : i32
  %k8 = arith.constant 8 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  %t = bufferization.to_tensor %m restrict writable : memref<2xi32> to tensor<2xi32>
  %f = func.constant @id : (tensor<2xi32>)->tensor<2xi32>
  %d = func.call_indirect %f(%t) : (tensor<2xi32>)->tensor<2xi32>
  %s = tensor.from_elements %k7, %k8 : tensor<2xi32>
  %r = bufferization.materialize_in_destination %s in %d : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %v384_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %v384_0 : i32
  %v384_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %v384_1 : i32
  return
}
