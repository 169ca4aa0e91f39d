// Executes verified bytecode. It touches no device and no tensor's data: it computes with shapes
// and writes down the launches and copies as regions, pausing when it needs a value from the
// device. So a bad shape is found before anything runs, and a region can be kept and reused.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/program.h"
#include "vm/interpreter/symbols.h"
#include "vm/region.h"
#include "vm/tensor.h"

namespace hvm::vm {

// Why a region ended.
struct Pause {
  enum class Reason : uint8_t {
    kReturned,
    kRead,  // Run the region, then Supply the element at `source`.
    kFull,  // A long loop is cut into regions of bounded size.
  };

  Reason reason = Reason::kReturned;
  Argument source;
  DType dtype = DType::kI64;
};

class Interpreter {
 public:
  // `weights` holds the address of each of the program's weights. `multiprocessors` is 0 where
  // there is no GPU.
  Interpreter(const schema::Program& program, const schema::Function& entry,
              std::span<const int64_t> weights, int multiprocessors = 0);

  // `inputs` has the signature's order, types and ranks, and must outlive the run.
  void Start(std::span<const TensorView> inputs);
  // Goes on to the next pause. After an error or a return, only Start may follow. Fills `notes`, if
  // they are given, for the region.
  absl::StatusOr<Pause> Resume(RegionNotes* notes = nullptr);
  // The work between the last two pauses.
  const Region& region() const { return region_; }
  void Supply(int64_t value);

 private:
  using Operands = std::span<const int64_t>;

  struct Block {
    int64_t begin = 0;
    int64_t end = 0;

    auto operator<=>(const Block&) const = default;
  };

  // An integer is the offset of an absolute `start`.
  struct Value {
    Argument start;
    int64_t bytes = 0;
    Block allocation;  // The part of the arena that an alloc gave and that this keeps in use.
  };

  struct Frame {
    const schema::Function* function;
    size_t first_register;
    size_t next;  // The instruction after the current one.

    const schema::Instruction& current() const { return function->code[next - 1]; }
  };

  Value& Register(int64_t index) { return registers_[frames_.back().first_register + index]; }
  int64_t Int(int64_t index) { return Register(index).start.offset; }
  void SetInt(int64_t index, int64_t value) { Register(index) = {{kAbsoluteSlot, value}}; }

  // Every instruction but those that pause.
  absl::Status Execute(const schema::Instruction& instruction);
  absl::Status Guard(bool holds, const char* relation, Operands operands);
  absl::Status Output(Operands operands);
  absl::Status Arena(Operands operands);
  absl::Status Alloc(Operands operands);
  absl::Status View(Operands operands);
  absl::Status Launch(Operands operands);
  absl::Status Copy(Operands operands);
  void Note(const schema::Instruction& instruction, RegionNotes& notes);
  void Call(Operands operands);
  void Return(Operands operands);

  bool IsReadOnly(Slot slot) const;
  absl::Status CheckSize(int64_t bytes) const;
  // The program cannot run at these shapes, for a reason that it has no message of its own for.
  absl::Status Fault(const std::string& what) const;

  const schema::Program& program_;
  const schema::Function& entry_;
  const schema::Signature& signature_;
  std::span<const int64_t> weights_;
  int multiprocessors_;

  std::span<const TensorView> inputs_;
  Symbols symbols_;
  std::vector<Frame> frames_;
  std::vector<Value> registers_;  // Those of all frames.
  std::vector<bool> output_is_set_;
  bool arena_is_fixed_ = false;
  int64_t planned_bytes_ = 0;
  std::vector<Block> blocks_in_use_;
  Region region_;
};

}  // namespace hvm::vm
