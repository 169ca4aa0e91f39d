#include "tests/vm/programs.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <utility>

#include "schema/assembler.h"
#include "schema/base/c_abi.h"
#include "schema/container.h"
#include "schema/step.h"
#include "tests/schema/scratch_file.h"
#include "vm/api/handles.h"

namespace hvm::vm {
namespace {

using enum DType;
using schema::Register;

enum KernelIndex : uint8_t { kAffine, kLookup, kCountLeadingPositives, kNumber };

schema::TensorSpec Spec(const char* name, DType dtype, const std::vector<const char*>& dims) {
  schema::TensorSpec spec = {name, dtype};
  for (const char* text : dims) spec.shape.push_back({.text = text});
  return spec;
}

class Code : public schema::Assembler {
 public:
  explicit Code(schema::Signature signature) : Assembler("main", std::move(signature)) {}

  Register Times(Register a, Register b) { return Binary(schema::Opcode::kMul, a, b); }
  Register FloatBytes(Register count) { return Times(count, Const(sizeof(float))); }

  void Launch1D(KernelIndex kernel, Register count, const std::vector<Register>& arguments) {
    Launch(kernel, 0, {count, Const(1), Const(1)}, arguments);
  }

  schema::Program ToProgram() && {
    constexpr auto kPointer = schema::ParameterKind::kPointer;
    constexpr auto kInt = schema::ParameterKind::kI32;
    constexpr auto kLong = schema::ParameterKind::kI64;
    Return();
    return {
        .functions = {std::move(*this).Finish()},
        .kernels = {{.name = "RunAffine", .parameters = {kPointer, kPointer, kPointer}},
                    {.name = "RunLookup",
                     .parameters = {kPointer, kPointer, kPointer, kPointer, kInt, kInt}},
                    {.name = "RunCountLeadingPositives", .parameters = {kPointer, kPointer, kInt}},
                    {.name = "RunNumber", .parameters = {kPointer, kInt, kInt, kLong}}},
        .weights = {{"scale_and_shift", kF32, {2}}},
        .launches = {{}},
        .messages = {"unused", "an index is out of range"}};
  }
};

// Found from this program's own place, so that the build can be moved.
std::string LibraryPath(const char* name) {
  return std::filesystem::canonical("/proc/self/exe").parent_path() / ".." / "lib" / name;
}

}  // namespace

schema::Program TwoAffines() {
  const std::vector<const char*> dims = {"rows", "columns"};
  Code code({{Spec("x", kF32, dims)}, {Spec("y", kF32, dims), Spec("same", kF32, dims)}});
  const std::vector<Register> shape = {code.Dim(0, 0), code.Dim(0, 1)};
  const Register count = code.Times(shape[0], shape[1]);
  const Register bytes = code.FloatBytes(count);
  const Register between = code.Arena(bytes);
  code.Launch1D(kAffine, count, {between, code.Input(0), code.Weight(0)});
  code.Launch1D(kAffine, count, {code.Output(0, shape), between, code.Weight(0)});
  code.Copy(code.Output(1, shape), code.Input(0), bytes);
  return std::move(code).ToProgram();
}

schema::Program TableLookup() {
  Code code({{Spec("table", kF32, {"size"}), Spec("indices", kI32, {"count"})},
             {Spec("found", kF32, {"count"})}});
  const Register count = code.Dim(1, 0);
  code.Launch1D(kLookup, count,
                {code.Output(0, {count}), code.Input(0), code.Input(1), code.Status(),
                 code.Const(2), code.Dim(0, 0)});
  return std::move(code).ToProgram();
}

schema::Program PositivePrefix() {
  Code code({{Spec("x", kF32, {"n"})}, {Spec("y", kF32, {"found"})}});
  const Register word = code.Arena(code.Const(sizeof(int32_t)));
  code.Launch1D(kCountLeadingPositives, code.Const(1), {word, code.Input(0), code.Dim(0, 0)});
  const Register count = code.Read(word, kI32);
  const Register bytes = code.FloatBytes(count);
  const Register first = code.Alloc(bytes);
  const Register second = code.Alloc(bytes);
  code.Copy(first, code.Input(0), bytes);
  code.Copy(second, first, bytes);
  code.Launch1D(kAffine, count, {code.Output(0, {count}), second, code.Weight(0)});
  return std::move(code).ToProgram();
}

schema::Program RepeatedAffine() {
  Code code(
      {{Spec("x", kF32, {"n"}), Spec("trips", kU8, {"none", "trips"})}, {Spec("y", kF32, {"n"})}});
  const Register count = code.Dim(0, 0);
  const Register y = code.Output(0, {count});
  const Register left = code.Dim(1, 1);
  const schema::Label again = code.NewLabel();
  const schema::Label done = code.NewLabel();
  code.Place(again);
  code.Launch1D(kAffine, count, {y, code.Input(0), code.Weight(0)});
  code.Move(left, code.Binary(schema::Opcode::kSub, left, code.Const(1)));
  code.Branch(left, again, done);
  code.Place(done);
  return std::move(code).ToProgram();
}

schema::Program Numbering() {
  const std::vector<const char*> dims = {"depth", "height", "width"};
  Code code({{Spec("like", kU8, dims)}, {Spec("y", kI64, dims)}});
  const Register depth = code.Dim(0, 0);
  const Register height = code.Dim(0, 1);
  const Register width = code.Dim(0, 2);
  code.Launch(kNumber, 0, {width, height, depth},
              {code.Output(0, {depth, height, width}), width, height, code.Const(kFirstNumber)});
  return std::move(code).ToProgram();
}

schema::Program RelatedShapes() {
  const schema::TensorSpec pair = {"pair", kF32, {{.text = "2 * n"}, {.size = 3}}};
  Code code({{Spec("a", kF32, {"n"}), Spec("b", kF32, {"n"}), pair}, {}, {{"n", 1, 8, 4}}});
  const Register n = code.Dim(0, 0);
  code.Bind(0, n, 0, 0);
  code.Bind(0, code.Dim(1, 0), 1, 0);
  code.CheckDim(2, 0, code.Times(n, code.Const(2)));
  return std::move(code).ToProgram();
}

schema::Program ArenaAndOutput() {
  Code code({{Spec("sizes", kU8, {"none", "arena", "n"})}, {Spec("y", kU8, {"n"})}});
  code.Arena(code.Dim(0, 1));
  code.Output(0, {code.Dim(0, 2)});
  return std::move(code).ToProgram();
}

schema::Program RowsTimesWeight(const schema::GemmAlgorithm& hint, bool through_arena) {
  constexpr int64_t kPart = 4096;
  const schema::TensorSpec x = {"x", DType::kF32, {{.text = "m"}, {.size = 2}}};
  const schema::TensorSpec y = {"y", DType::kF32, {{.text = "m"}}};
  schema::Assembler code("main", schema::Signature{{x}, {y}, {{"m", 0, 64}}});
  const schema::Register m = code.Dim(0, 0);
  const schema::Register one = code.Const(1);
  const schema::Register arena = code.Arena(code.Const(3 * kPart));
  const auto part = [&](int index) {
    return code.View(arena, code.Const(index * kPart), code.Const(kPart));
  };
  const auto times_m = [&](int bytes) {
    return code.Binary(schema::Opcode::kMul, m, code.Const(bytes));
  };
  code.Copy(part(0), code.Input(0), times_m(8));
  code.Launch(
      0, 0, {one, m, one},
      {part(1), through_arena ? part(0) : code.Input(0), code.Weight(0), part(2), code.Const(2)});
  code.Copy(code.Output(0, {m}), part(1), times_m(4));
  code.Return();

  using enum schema::ParameterKind;
  schema::Program program = TwoAffines();
  program.features = {schema::kGemmFeature};
  program.functions = {std::move(code).Finish()};
  program.kernels = {{.name = "product",
                      .parameters = {kPointer, kPointer, kPointer, kPointer, kI64},
                      .gemm = schema::Gemm{.workspace_bytes = kPart, .hint = hint}}};
  program.launches = {{}};
  return program;
}

schema::Program CountingDecoder() {
  namespace decoder = schema::decoder;
  const auto spec = [](const char* name, DType dtype, const char* rows, int64_t columns) {
    return schema::TensorSpec{name, dtype, {{.text = rows}, {.size = columns}}};
  };
  const int32_t vocabulary = CountingDecoderDescription().vocabulary;
  schema::Signature signature = {
      {Spec(decoder::kLengths.name, kI32, {"B"}),
       spec(decoder::kSamplingReals.name, kF32, "B", decoder::kRealColumns),
       spec(decoder::kKvCache, kF32, "P", 1),
       spec(decoder::kTokenCounts, kI32, "S", vocabulary),
       spec(decoder::kSamplingIntegers.name, kI32, "B", decoder::kIntegerColumns),
       {decoder::kPreviousTokens, kI32, {{.size = decoder::kMaxSequences}}},
       Spec(decoder::kTokens.name, kI32, {"T"}),
       Spec(decoder::kPositions.name, kI32, {"T"}),
       Spec(decoder::kCacheSlots.name, kI32, {"T"}),
       Spec(decoder::kStarts.name, kI32, {"B + 1"}),
       Spec(decoder::kPageTable.name, kI32, {"B", "W"})},
      {Spec(decoder::kNextTokens, kI32, {"B"}), Spec(decoder::kLogProbabilities, kF32, {"B"}),
       spec(decoder::kLogits, kF32, "B", vocabulary)}};
  signature.inputs[2].is_state = signature.inputs[3].is_state = true;
  Code code(signature);
  const Register batch = code.Dim(0, 0);
  const Register bytes = code.FloatBytes(batch);
  const Register between = code.Arena(bytes);
  code.Launch1D(kAffine, batch, {between, code.Input(1), code.Weight(0)});
  code.Launch1D(kAffine, batch, {code.Output(1, {batch}), between, code.Weight(0)});
  code.Copy(code.Output(0, {batch}), code.Input(0), bytes);
  code.Output(2, {batch, code.Const(vocabulary)});
  schema::Program program = std::move(code).ToProgram();
  program.functions.push_back(program.functions.front());
  program.functions[0].name = decoder::kPrefill;
  program.functions[1].name = decoder::kDecode;
  return program;
}

schema::LanguageModel CountingDecoderDescription() {
  return {.context_length = 16, .vocabulary = 16, .page_size = 4};
}

Platform CpuPlatform() {
  Platform platform = {.target = "cpu"};
  const std::string binary = ScratchFile::ReadFile(LibraryPath("libvm_test_kernels.so"));
  for (const schema::Kernel& kernel : TwoAffines().kernels)
    platform.kernels[kernel.name] = {binary};
  return platform;
}

void WriteModel(const std::string& path, const Platform& platform,
                std::vector<schema::Program> programs,
                const std::optional<schema::LanguageModel>& description) {
  constexpr std::array<float, 2> kWeight = {2, 1};
  const Platform cpu = CpuPlatform();
  schema::ContainerWriter writer = schema::ContainerWriter::Create(path).value();
  for (schema::Program& program : programs) {
    if (program.target.empty()) program.target = platform.target;
    const auto& code = (program.target == "cpu" ? cpu : platform).kernels;
    for (schema::Kernel& kernel : program.kernels) {
      if (kernel.gemm) continue;
      kernel.binary = writer.AddCompressed(code.at(kernel.name).binary).value();
      kernel.source = writer.AddCompressed(code.at(kernel.name).source).value();
      if (program.ptx_driver != 0)
        kernel.ptx = writer.AddCompressed(kernel.name + " as PTX").value();
      kernel.threads = 32;
      kernel.dependent_launch = true;
    }
    program.weights[0].data = writer.AddMapped(std::as_bytes(std::span(kWeight))).value();
  }
  schema::Manifest manifest = {"tests", std::move(programs)};
  if (description) {
    manifest.assets.push_back(
        {schema::kLanguageModelAsset, writer.AddCompressed(Encode(*description)).value()});
  }
  ASSERT_EQ(std::move(writer).Finish(manifest), absl::OkStatus());
}

hvm::Model OpenModel(const std::string& path, const Platform& platform, const std::string& device) {
  const absl::StatusOr<hvm_model*> handle = LoadModel(path, {device, platform.driver});
  detail::Check(c_abi::Guarded([&] { return handle.status(); }));
  return hvm::Model(*handle);
}

hvm::Model MakeModel(const Platform& platform, const schema::Program& program) {
  const ScratchFile file;
  WriteModel(file.path(), platform, {program});
  return OpenModel(file.path(), platform);
}

bool PassesInForkedChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Turns a hang into a failure.
    body();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

std::vector<float> Ramp(size_t count, float scale, float shift) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i + 1) * scale + shift;
  return values;
}

}  // namespace hvm::vm
