// Two memrefs meet in a callee, and the input frees only the one that it returns.
// EXPECT: 1

module {
  func.func private @first(%arg0: memref<2xi32>, %arg1: memref<2xi32>, %arg2: i1) -> memref<2xi32> {
    %c0 = arith.constant 0 : index
    %0 = arith.select %arg2, %arg0, %arg1 : memref<2xi32>
    %1 = memref.load %0[%c0] : memref<2xi32>
    vector.print %1 : i32
    return %arg0 : memref<2xi32>
  }
  func.func @main() {
    %c1_i32 = arith.constant 1 : i32
    %c2_i32 = arith.constant 2 : i32
    %true = arith.constant true
    %alloc = memref.alloc() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloc : memref<2xi32>)
    %alloc_0 = memref.alloc() : memref<2xi32>
    linalg.fill ins(%c2_i32 : i32) outs(%alloc_0 : memref<2xi32>)
    %0 = call @first(%alloc, %alloc_0, %true) : (memref<2xi32>, memref<2xi32>, i1) -> memref<2xi32>
    memref.dealloc %0 : memref<2xi32>
    return
  }
}
