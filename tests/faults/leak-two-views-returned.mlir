// An alloc that is returned as two memref.views is freed.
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
  memref.store %k1, %n[%c0] : memref<2xi32>
  memref.store %k2, %n[%c1] : memref<2xi32>
  return %m, %n : memref<2xi32>, memref<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a,%b = func.call @f() : ()->(memref<2xi32>,memref<2xi32>)
  %v304_0 = memref.load %b[%c0] : memref<2xi32>
  vector.print %v304_0 : i32
  %v304_1 = memref.load %b[%c1] : memref<2xi32>
  vector.print %v304_1 : i32
  return
}
