// An allocation in a region whose first branch comes before any memref is freed.
// EXPECT: 1 7

module {
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %c7_i32 = arith.constant 7 : i32
    scf.execute_region {
      cf.br ^bb1
    ^bb1:  // pred: ^bb0
      %alloc = memref.alloc() : memref<2xi32>
      linalg.fill ins(%c1_i32 : i32) outs(%alloc : memref<2xi32>)
      %1 = memref.load %alloc[%c0] : memref<2xi32>
      vector.print %1 : i32
      scf.yield
    }
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c7_i32 : i32) outs(%alloca : memref<2xi32>)
    %0 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %0 : i32
    return
  }
}
