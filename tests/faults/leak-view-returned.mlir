// A to_buffer memref that is returned through a memref.view is freed.
// EXPECT: 1

module {
  func.func private @f(%arg0: tensor<8xi8>) -> memref<2xi32> {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %0 = bufferization.to_buffer %arg0 : tensor<8xi8> to memref<8xi8>
    %view = memref.view %0[%c0][] : memref<8xi8> to memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%view : memref<2xi32>)
    return %view : memref<2xi32>
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %0 = tensor.empty() : tensor<8xi8>
    %1 = call @f(%0) : (tensor<8xi8>) -> memref<2xi32>
    %2 = memref.load %1[%c0] : memref<2xi32>
    vector.print %2 : i32
    return
  }
}
