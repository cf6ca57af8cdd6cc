// An allocation between branches of the llvm dialect is freed.
// EXPECT: 1

module {
  llvm.func @k() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %alloc = memref.alloc() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloc : memref<2xi32>)
    llvm.br ^bb1
  ^bb1:  // pred: ^bb0
    %0 = bufferization.to_tensor %alloc restrict : memref<2xi32> to tensor<2xi32>
    %extracted = tensor.extract %0[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    llvm.return
  }
  func.func @main() {
    llvm.call @k() : () -> ()
    return
  }
}
