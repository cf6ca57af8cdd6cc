// An alloc that a callee returns a memref.view of, and that is then yielded, is freed.
// EXPECT: 1 2
func.func private @f(%b: memref<16xi8>) -> memref<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %n = memref.view %b[%c8][] : memref<16xi8> to memref<2xi32>
  memref.store %k1, %n[%c0] : memref<2xi32>
  memref.store %k2, %n[%c1] : memref<2xi32>
  return %n : memref<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k3 = arith.constant 3 : i32
  %k4 = arith.constant 4 : i32
  %true = arith.constant true
  %r = scf.if %true -> memref<2xi32> {
    %b = memref.alloc() : memref<16xi8>
    %n = func.call @f(%b) : (memref<16xi8>)->memref<2xi32>
    scf.yield %n : memref<2xi32>
  } else {
    %h = memref.alloc() : memref<2xi32>
    memref.store %k3, %h[%c0] : memref<2xi32>
    memref.store %k4, %h[%c1] : memref<2xi32>
    scf.yield %h : memref<2xi32>
  }
  %v343_0 = memref.load %r[%c0] : memref<2xi32>
  vector.print %v343_0 : i32
  %v343_1 = memref.load %r[%c1] : memref<2xi32>
  vector.print %v343_1 : i32
  return
}
