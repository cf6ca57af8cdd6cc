// A callee cannot update in place a memref that its caller gives a stride of 0.
// EXPECT: 9 1

module {
  func.func private @f(%arg0: memref<2xi32, strided<[?], offset: ?>>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c9_i32 = arith.constant 9 : i32
    %0 = bufferization.to_tensor %arg0 restrict writable : memref<2xi32, strided<[?], offset: ?>> to tensor<2xi32>
    %inserted = tensor.insert %c9_i32 into %0[%c0] : tensor<2xi32>
    %extracted = tensor.extract %inserted[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    %extracted_0 = tensor.extract %inserted[%c1] : tensor<2xi32>
    vector.print %extracted_0 : i32
    return
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %alloca = memref.alloca() : memref<2xi32>
    memref.store %c1_i32, %alloca[%c0] : memref<2xi32>
    %reinterpret_cast = memref.reinterpret_cast %alloca to offset: [%c0], sizes: [2], strides: [%c0] : memref<2xi32> to memref<2xi32, strided<[?], offset: ?>>
    call @f(%reinterpret_cast) : (memref<2xi32, strided<[?], offset: ?>>) -> ()
    return
  }
}
