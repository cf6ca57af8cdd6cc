// The loop updates one copy of the argument in place. own_tensor_type.py has the hooks and models.
!tensor = !mylib.tensor<4xi32>

func.func private @bump(%t: !tensor, %x: i32) -> !tensor {
  %r = "mylib.add"(%t, %x) : (!tensor, i32) -> !tensor
  return %r : !tensor
}

func.func @main(%t: !tensor, %x: i32, %trips: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %trips step %c1 iter_args(%old = %t) -> !tensor {
    %new = func.call @bump(%old, %x) : (!tensor, i32) -> !tensor
    scf.yield %new : !tensor
  }
  %sum = "mylib.sum"(%last) : (!tensor) -> i32
  return %sum : i32
}
