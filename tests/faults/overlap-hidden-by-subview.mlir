// A subview hides that a memref overlaps itself. An insert must change one element.
// EXPECT: 9 1

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %k1 = arith.constant 1 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<4xi32>
  linalg.fill ins(%k1 : i32) outs(%m : memref<4xi32>)
  %v = memref.reinterpret_cast %m to offset: [0], sizes: [2, 2], strides: [1, 1] : memref<4xi32> to memref<2x2xi32, strided<[1, 1]>>
  %w = memref.subview %v[%c0, 0][%c2, 2][%c1, 1] : memref<2x2xi32, strided<[1, 1]>> to memref<?x2xi32, strided<[?, 1], offset: ?>>
  %t = bufferization.to_tensor %w restrict writable : memref<?x2xi32, strided<[?, 1], offset: ?>> to tensor<?x2xi32>
  %r = tensor.insert %k9 into %t[%c0, %c1] : tensor<?x2xi32>
  %x = tensor.extract %r[%c0, %c1] : tensor<?x2xi32>
  %y = tensor.extract %r[%c1, %c0] : tensor<?x2xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
