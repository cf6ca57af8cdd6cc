// The region cannot start until after the to_tensor, yet its store changes the tensor (must print 1).
// RUN: insitu bufferize %s --verify | FileCheck %s
// CHECK: {{memref|linalg}}.copy
// CHECK: async.runtime.set_available
func.func @main() {
  %c0 = arith.constant 0 : index
  %k1 = arith.constant 1 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  %go = async.runtime.create : !async.token
  %k = async.execute [%go] {
    memref.store %k9, %m[%c0] : memref<2xi32>
    async.yield
  }
  %t = bufferization.to_tensor %m restrict : memref<2xi32> to tensor<2xi32>
  async.runtime.set_available %go : !async.token
  async.await %k : !async.token
  %y = tensor.extract %t[%c0] : tensor<2xi32>
  vector.print %y : i32
  return
}
