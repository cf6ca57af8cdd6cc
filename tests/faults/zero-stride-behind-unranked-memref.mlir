// An unranked memref has stride 0, so an insert in place would change two elements.
// EXPECT: 9 1

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<4xi32>
  linalg.fill ins(%k1 : i32) outs(%m : memref<4xi32>)
  %v = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [0] : memref<4xi32> to memref<2xi32, strided<[0]>>
  %u = memref.cast %v : memref<2xi32, strided<[0]>> to memref<*xi32>
  %s = bufferization.to_tensor %u restrict writable : memref<*xi32> to tensor<*xi32>
  %t = tensor.cast %s : tensor<*xi32> to tensor<2xi32>
  %r = tensor.insert %k9 into %t[%c0] : tensor<2xi32>
  %p12 = tensor.extract %r[%c0] : tensor<2xi32>
  vector.print %p12 : i32
  %p13 = tensor.extract %r[%c1] : tensor<2xi32>
  vector.print %p13 : i32
  return
}
