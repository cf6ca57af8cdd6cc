// The second of two views that a callee returns goes on alone, and their allocation is freed once.
// EXPECT: 1 2
func.func private @f() -> (memref<2xi32>, memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %b = memref.alloc() : memref<16xi8>
  %m = memref.view %b[%c0][] : memref<16xi8> to memref<2xi32>
  %n = memref.view %b[%c8][] : memref<16xi8> to memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  memref.store %k1, %n[%c0] : memref<2xi32>
  memref.store %k2, %n[%c1] : memref<2xi32>
  return %m, %n : memref<2xi32>, memref<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %r = scf.if %true -> memref<2xi32> {
    %a, %b = func.call @f() : () -> (memref<2xi32>, memref<2xi32>)
    scf.yield %b : memref<2xi32>
  } else {
    %h = memref.alloc() : memref<2xi32>
    scf.yield %h : memref<2xi32>
  }
  %p5_0 = memref.load %r[%c0] : memref<2xi32>
  vector.print %p5_0 : i32
  %p5_1 = memref.load %r[%c1] : memref<2xi32>
  vector.print %p5_1 : i32
  return
}
