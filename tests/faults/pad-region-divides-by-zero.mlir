// The region of a pad must not run for the source's elements, where it would divide by zero.
// EXPECT: 1 2 7 7

func.func @f(%a: tensor<2xi32>, %l: index) -> tensor<?xi32> {
  %s = tensor.pad %a low[%l] high[0] {
  ^bb0(%j: index):
    %d = arith.subi %l, %j : index
    %q = arith.divui %l, %d : index
    %y = arith.index_cast %q : index to i32
    tensor.yield %y : i32
  } : tensor<2xi32> to tensor<?xi32>
  return %s : tensor<?xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %k7 = arith.constant 7 : i32
  %t = tensor.splat %k7 : tensor<2xi32>
  %r = call @f(%t, %c2) : (tensor<2xi32>, index) -> tensor<?xi32>
  %p1 = tensor.extract %r[%c0] : tensor<?xi32>
  vector.print %p1 : i32
  %p2 = tensor.extract %r[%c1] : tensor<?xi32>
  vector.print %p2 : i32
  %p3 = tensor.extract %r[%c2] : tensor<?xi32>
  vector.print %p3 : i32
  %p4 = tensor.extract %r[%c3] : tensor<?xi32>
  vector.print %p4 : i32
  return
}
