// A callee returns a memref.view of a tensor's buffer, and a store changes it after a to_tensor.
// EXPECT: 1 2
func.func private @f(%b: memref<16xi8>) -> memref<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %n = memref.view %b[%c8][] : memref<16xi8> to memref<2xi32>
  memref.store %k1, %n[%c0] : memref<2xi32>
  memref.store %k2, %n[%c1] : memref<2xi32>
  return %n : memref<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k9 = arith.constant 9 : i32
  %z = arith.constant 0 : i8
  %e = tensor.splat %z : tensor<16xi8>
  %b = bufferization.to_buffer %e : tensor<16xi8> to memref<16xi8>
  %n = func.call @f(%b) : (memref<16xi8>) -> memref<2xi32>
  %t = bufferization.to_tensor %n restrict : memref<2xi32> to tensor<2xi32>
  memref.store %k9, %n[%c0] : memref<2xi32>
  %p16_0 = tensor.extract %t[%c0] : tensor<2xi32>
  vector.print %p16_0 : i32
  %p16_1 = tensor.extract %t[%c1] : tensor<2xi32>
  vector.print %p16_1 : i32
  return
}
