// A small, valid program that uses every table and every kind of operand.
#pragma once

#include <utility>

#include "schema/assembler.h"
#include "schema/program.h"

namespace hvm::schema {

// It expects segments 0 (code), 1 (source), 2 (a weight of 8 bytes) and 3 (the graph).
inline Program SampleProgram() {
  using enum RegisterKind;
  const TensorSpec x = {"x", DType::kF32, {{.text = "n"}, {.size = 2}}};
  const TensorSpec y = {"y", DType::kI64, {{.text = "n"}}};
  Assembler main("main", Signature{{x}, {y}, {{"n", 1, 64, 8}}});
  const Register n = main.Dim(0, 0);
  main.Bind(0, n, 0, 0);
  main.GuardLessEqual(n, main.Const(1), 0);
  const Register output = main.Output(0, {n});
  const Register weight = main.Weight(0);
  const Label launch = main.NewLabel();
  const Label end = main.NewLabel();
  main.Branch(main.Read(weight, DType::kI32), launch, end);
  main.Place(launch);
  const Register square = main.Call(1, {n}, {kInt})[0];
  main.Launch(0, 0, {n, n, n}, {output, square});
  main.Place(end);
  main.Move(main.NewRegister(kTensor), weight);
  main.Return();

  Assembler callee("square", {kInt}, {kInt});
  callee.Return({callee.Binary(Opcode::kMul, Assembler::Parameter(0), Assembler::Parameter(0))});

  return {.target = "sm_90a",
          .features = {"avx2"},
          .min_driver = 12030,
          .functions = {std::move(main).Finish(), std::move(callee).Finish()},
          .kernels = {{"fill",
                       0,
                       1,
                       {ParameterKind::kPointer, ParameterKind::kI32},
                       128,
                       2,
                       3,
                       4,
                       1024,
                       true}},
          .weights = {{"w", DType::kI32, {2}, 2}},
          .launches = {{{"add"}, {"node"}, "schedule", {"@in:0"}, {y}, 0}},
          .messages = {"too many"},
          .graph = 3};
}

}  // namespace hvm::schema
