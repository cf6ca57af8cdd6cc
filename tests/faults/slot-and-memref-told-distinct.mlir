// A memref and the slot that holds it are passed together, so the callee must not take them to be distinct.
// EXPECT: 1 2
func.func private @f(%m: memref<2xi32>, %s: memref<memref<2xi32>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k9 = arith.constant 9 : i32
  %t = bufferization.to_tensor %m restrict : memref<2xi32> to tensor<2xi32>
  %n = memref.load %s[] : memref<memref<2xi32>>
  memref.store %k9, %n[%c0] : memref<2xi32>
  %v257_0 = tensor.extract %t[%c0] : tensor<2xi32>
  vector.print %v257_0 : i32
  %v257_1 = tensor.extract %t[%c1] : tensor<2xi32>
  vector.print %v257_1 : i32
  return
}
func.func private @mid(%s: memref<memref<2xi32>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  memref.store %m, %s[] : memref<memref<2xi32>>
  func.call @f(%m,%s) : (memref<2xi32>,memref<memref<2xi32>>)->()
  return
}
func.func @main() {
  %s = memref.alloca() : memref<memref<2xi32>>
  func.call @mid(%s) : (memref<memref<2xi32>>)->()
  return
}
