// Static strides overlap at the sizes of the run, so an insert in place would change two elements.
// EXPECT: 9 1

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %k1 = arith.constant 1 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<8xi32>
  linalg.fill ins(%k1 : i32) outs(%m : memref<8xi32>)
  %v = memref.reinterpret_cast %m to offset: [0], sizes: [%c3, %c3], strides: [2, 1] : memref<8xi32> to memref<?x?xi32, strided<[2, 1]>>
  %t = bufferization.to_tensor %v restrict writable : memref<?x?xi32, strided<[2, 1]>> to tensor<?x?xi32>
  %r = tensor.insert %k9 into %t[%c0, %c2] : tensor<?x?xi32>
  %x = tensor.extract %r[%c0, %c2] : tensor<?x?xi32>
  %y = tensor.extract %r[%c1, %c0] : tensor<?x?xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
