// Strides that are not 0 overlap at run time, so an insert in place would change two elements.
// EXPECT: 9 1

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<8xi32>
  linalg.fill ins(%k1 : i32) outs(%m : memref<8xi32>)
  %v = memref.reinterpret_cast %m to offset: [0], sizes: [2, 2], strides: [%c1, %c1] : memref<8xi32> to memref<2x2xi32, strided<[?, ?]>>
  %t = bufferization.to_tensor %v restrict writable : memref<2x2xi32, strided<[?, ?]>> to tensor<2x2xi32>
  %r = tensor.insert %k9 into %t[%c0, %c1] : tensor<2x2xi32>
  %x = tensor.extract %r[%c0, %c1] : tensor<2x2xi32>
  %y = tensor.extract %r[%c1, %c0] : tensor<2x2xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
