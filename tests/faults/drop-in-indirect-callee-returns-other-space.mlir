// A function whose address is taken returns a tensor from another memory space than its type names.
// RUN: insitu-opt %s --one-shot-bufferize=bufferize-function-boundaries | %values
// EXPECT: 7

func.func private @f(%m: memref<2xi32, 1>) -> tensor<2xi32> {
  %t = bufferization.to_tensor %m restrict : memref<2xi32, 1> to tensor<2xi32>
  return %t : tensor<2xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %m = memref.alloca() : memref<2xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<2xi32>)
  %far = memref.memory_space_cast %m : memref<2xi32> to memref<2xi32, 1>
  %f = func.constant @f : (memref<2xi32, 1>) -> tensor<2xi32>
  %t = func.call_indirect %f(%far) : (memref<2xi32, 1>) -> tensor<2xi32>
  %x = tensor.extract %t[%c0] : tensor<2xi32>
  vector.print %x : i32
  return
}
