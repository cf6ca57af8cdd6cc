// An unknown call may store to the global that an argument lies in.
// EXPECT: 1

module {
  memref.global "private" @g : memref<2xi32> = dense<[1, 2]>
  llvm.func @poke() {
    %c0 = arith.constant 0 : index
    %c9_i32 = arith.constant 9 : i32
    %0 = memref.get_global @g : memref<2xi32>
    memref.store %c9_i32, %0[%c0] : memref<2xi32>
    llvm.return
  }
  func.func private @f(%arg0: memref<2xi32>) {
    %c0 = arith.constant 0 : index
    %0 = bufferization.to_tensor %arg0 restrict : memref<2xi32> to tensor<2xi32>
    llvm.call @poke() : () -> ()
    %extracted = tensor.extract %0[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    return
  }
  func.func @main() {
    %0 = memref.get_global @g : memref<2xi32>
    call @f(%0) : (memref<2xi32>) -> ()
    return
  }
}
