// A kernel needs no buffer where its caller swaps two memrefs.
// EXPECT: 8
// AT-MOST: copies=0 allocs=0 in @k

module {
  func.func @k(%arg0: memref<2xi32>, %arg1: memref<2xi32>) {
    %0 = bufferization.to_tensor %arg0 restrict : memref<2xi32> to tensor<2xi32>
    %1 = tensor.empty() : tensor<2xi32>
    %2 = linalg.add ins(%0, %0 : tensor<2xi32>, tensor<2xi32>) outs(%1 : tensor<2xi32>) -> tensor<2xi32>
    bufferization.materialize_in_destination %2 in restrict writable %arg1 : (tensor<2xi32>, memref<2xi32>) -> ()
    return
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c1_i32 = arith.constant 1 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    %alloca_0 = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca_0 : memref<2xi32>)
    %0:2 = scf.for %arg0 = %c0 to %c3 step %c1 iter_args(%arg1 = %alloca, %arg2 = %alloca_0) -> (memref<2xi32>, memref<2xi32>) {
      func.call @k(%arg1, %arg2) : (memref<2xi32>, memref<2xi32>) -> ()
      scf.yield %arg2, %arg1 : memref<2xi32>, memref<2xi32>
    }
    %1 = memref.load %0#0[%c0] : memref<2xi32>
    vector.print %1 : i32
    return
  }
}
