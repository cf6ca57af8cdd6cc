// Two windows are apart, but the callee's reinterpret_cast of one reaches the other.
// EXPECT: 1 2
func.func private @f(%a: memref<2xi32, strided<[1]>>, %b: memref<2xi32, strided<[1], offset: 2>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k9 = arith.constant 9 : i32
  %t = bufferization.to_tensor %a restrict : memref<2xi32, strided<[1]>> to tensor<2xi32>
  %w = memref.reinterpret_cast %b to offset: [0], sizes: [2], strides: [1] : memref<2xi32, strided<[1], offset: 2>> to memref<2xi32>
  memref.store %k9, %w[%c0] : memref<2xi32>
  %v641_0 = tensor.extract %t[%c0] : tensor<2xi32>
  vector.print %v641_0 : i32
  %v641_1 = tensor.extract %t[%c1] : tensor<2xi32>
  vector.print %v641_1 : i32
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %m = memref.alloca() : memref<4xi32>
  memref.store %k1, %m[%c0] : memref<4xi32>
  memref.store %k2, %m[%c1] : memref<4xi32>
  %a = memref.subview %m[0][2][1] : memref<4xi32> to memref<2xi32, strided<[1]>>
  %b = memref.subview %m[2][2][1] : memref<4xi32> to memref<2xi32, strided<[1], offset: 2>>
  func.call @f(%a,%b) : (memref<2xi32, strided<[1]>>, memref<2xi32, strided<[1], offset: 2>>)->()
  return
}
