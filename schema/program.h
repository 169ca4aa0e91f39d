// What an .hvm file says, as plain values. hvm.fbs is the stored form of the same things.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "schema/bytecode.h"
#include "schema/dtype.h"
#include "schema/gemm.h"

namespace hvm::schema {

// Names a run of bytes in the file. See container.h.
using SegmentId = int32_t;
inline constexpr SegmentId kNoSegment = -1;

// A constant, or a symbol's name or an expression. The VM checks an input's type, rank and constant
// dimensions by itself; the text is only for people, and bytecode checks what it stands for.
struct Dim {
  int64_t size = -1;  // -1 if it is not constant.
  std::string text;   // Empty if it is constant.

  bool operator==(const Dim&) const = default;
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  std::vector<Dim> shape;
  bool is_state = false;  // An input that kernels write in place.

  bool operator==(const TensorSpec&) const = default;
};

struct Symbol {
  std::string name;
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
  int64_t typical = 1;

  bool operator==(const Symbol&) const = default;
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<Symbol> symbols;

  bool operator==(const Signature&) const = default;
};

enum class RegisterKind : uint8_t { kInt, kTensor };

// An entry function has a signature. A function that others call has parameters and results.
struct Function {
  std::string name;
  Signature signature;
  std::vector<RegisterKind> registers;
  int32_t parameter_count = 0;  // Parameters arrive in the first registers.
  std::vector<RegisterKind> results;
  std::vector<Instruction> code;

  bool operator==(const Function&) const = default;
};

enum class ParameterKind : uint8_t { kPointer, kI32, kI64 };

// On the CPU a kernel is called once for each point of its grid, from any thread, as
//   extern "C" void entry(const int64_t* args, int64_t x, int64_t y, int64_t z, void* scratch);
// with one slot for each argument, and `shared_bytes` of the thread's own scratch, aligned to 64.
struct Kernel {
  std::string name;               // The entry point's symbol.
  SegmentId binary = kNoSegment;  // A cubin, PTX or a shared object. Kernels may share one.
  SegmentId source = kNoSegment;  // Optional.
  std::vector<ParameterKind> parameters;
  int32_t threads = 1;  // In a block, all along x.
  int32_t cluster_x = 1;
  int32_t cluster_y = 1;
  int32_t cluster_z = 1;
  int64_t shared_bytes = 0;  // Dynamic shared memory.
  // The kernel waits for the one before it by itself, so it may start early.
  bool dependent_launch = false;
  std::optional<Gemm> gemm;    // If it is one, only its name and its parameters count besides.
  SegmentId ptx = kNoSegment;  // What a cubin was made from. See Program::ptx_driver.
  // A hint: a grid of fewer blocks than this for each multiprocessor should be spread evenly.
  int32_t spread_below = 0;

  bool operator==(const Kernel&) const = default;
};

struct Weight {
  std::string name;
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  SegmentId data = kNoSegment;  // From ContainerWriter::AddMapped.

  bool operator==(const Weight&) const = default;
};

// What a launch instruction stands for. Only tools read it.
struct LaunchInfo {
  std::vector<std::string> ops;    // The fused operators.
  std::vector<std::string> nodes;  // Their names in the source model.
  std::string schedule;
  // "@in:2" for a model input, "@40" for an output of launch 40, or a weight's name.
  std::vector<std::string> inputs;
  std::vector<TensorSpec> outputs;
  int32_t kernel = 0;  // The index of the kernel that is launched.

  bool operator==(const LaunchInfo&) const = default;
};

// A model compiled for one target.
struct Program {
  std::string target;  // "cpu", "sm_80", "sm_90a", or for PTX "compute_80", and so on.
  // What the machine must have besides. For the CPU: "x86_64" or "aarch64", and extensions such as
  // "avx2" (see cpu_features.h). A VM refuses a program with a feature that it does not know.
  std::vector<std::string> features;
  int32_t min_driver = 0;           // A CUDA version, as in 12000 for 12.0.
  std::vector<Function> functions;  // The first is the model's entry.
  std::vector<Kernel> kernels;
  std::vector<Weight> weights;
  std::vector<LaunchInfo> launches;
  std::vector<std::string> messages;
  SegmentId graph = kNoSegment;  // The optimised graph as text. Optional.
  // Unless 0, each kernel has PTX too, which a driver of this version compiles for any later GPU.
  int32_t ptx_driver = 0;

  bool operator==(const Program&) const = default;
};

// What a model needs beside its programs, such as a tokenizer.
struct Asset {
  std::string name;
  SegmentId data = kNoSegment;

  bool operator==(const Asset&) const = default;
};

struct Manifest {
  std::string producer;  // The compiler's name and version.
  std::vector<Program> programs;
  std::vector<Asset> assets;

  bool operator==(const Manifest&) const = default;
};

bool HasGemm(const Program& program);
// The features of the VM itself, not of the machine, that a program's kernels and bytecode need.
std::vector<std::string> VmFeaturesOf(const Program& program);
bool IsVmFeature(const std::string& feature);

// "768" or "batch".
std::string ToString(const Dim& dim);
// "f32[batch, 768]".
std::string TypeString(const TensorSpec& spec);

}  // namespace hvm::schema
