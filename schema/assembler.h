// Builds a function's bytecode. Each method appends the instruction of the same name (see
// bytecode.cc for their meanings) and returns the new register that it writes, if any.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "schema/bytecode.h"
#include "schema/dtype.h"
#include "schema/program.h"

namespace hvm::schema {

struct Register {
  int32_t index = -1;

  bool operator==(const Register&) const = default;
};

struct Label {
  int32_t index = -1;
};

// Returns the index of `text` in the program's messages, adding it if it is new.
int AddMessage(Program& program, const std::string& text);

// Mistakes, such as a register of the wrong kind or a label that is never placed, are left for
// Verify to report.
class Assembler {
 public:
  // An entry function.
  Assembler(std::string name, Signature signature);
  // A function for others to call.
  Assembler(std::string name, std::vector<RegisterKind> parameters,
            std::vector<RegisterKind> results);

  static Register Parameter(int index) { return {index}; }
  // A register for Move to write, to merge the values of two paths or to carry one round a loop.
  Register NewRegister(RegisterKind kind);

  // Constants are shared and set at the function's start, so they hold on every path. Never Move
  // into one.
  Register Const(int64_t value);
  void Move(Register to, Register from);
  // `opcode` is one of kAdd to kLessEqual.
  Register Binary(Opcode opcode, Register a, Register b);

  Register Multiprocessors(int64_t assumed);
  Register Dim(int input, int axis);
  void Bind(int symbol, Register value, int input, int axis);
  void CheckDim(int input, int axis, Register value);
  void GuardEqual(Register a, Register b, int message);
  void GuardLessEqual(Register a, Register b, int message);

  Register Input(int input);
  Register Output(int output, const std::vector<Register>& dims);
  Register Weight(int weight);
  Register Arena(Register bytes);
  Register Alloc(Register bytes);
  Register Status();
  Register View(Register base, Register offset, Register bytes);

  // `info` is an index into the program's launches.
  void Launch(int kernel, int info, const std::array<Register, 3>& grid,
              const std::vector<Register>& arguments);
  void Copy(Register to, Register from, Register bytes);
  Register Read(Register from, DType dtype);

  Label NewLabel();
  // Makes `label` stand for the next instruction.
  void Place(Label label);
  void Jump(Label target);
  void Branch(Register condition, Label if_true, Label if_false);
  std::vector<Register> Call(int function, const std::vector<Register>& arguments,
                             const std::vector<RegisterKind>& results);
  // Every path must end in a return, in an entry function too.
  void Return(const std::vector<Register>& results = {});

  Function Finish() &&;

 private:
  void Emit(Opcode opcode, std::vector<int64_t> operands, const std::vector<Register>& tail = {});
  Register Define(RegisterKind kind, Opcode opcode, std::vector<int64_t> operands,
                  const std::vector<Register>& tail = {});

  Function function_;
  std::map<int64_t, Register> constants_;
  std::vector<int64_t> labels_;  // Positions in the code, or -1 until placed.
};

}  // namespace hvm::schema
