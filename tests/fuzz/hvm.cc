// The input is an .hvm file, whose checksums are repaired. If it loads, it is run as its kind asks,
// on a CPU device that launches nothing.
#include <algorithm>
#include <array>
#include <cstring>

#include "schema/details.h"
#include "schema/disassembler.h"
#include "schema/operands.h"
#include "schema/verifier.h"
#include "tests/fuzz/hvm_file.h"
#include "tests/fuzz/target.h"
#include "vm/executor/executor.h"
#include "vm/llm/encoder.h"
#include "vm/llm/generator.h"
#include "vm/llm/step/device_runner.h"

namespace hvm::fuzz {
namespace {

using ModelPtr = std::shared_ptr<const vm::Model>;
using LanguageKind = schema::LanguageModel::Kind;

constexpr int64_t kMaxRunBytes = 1 << 20;

// Makes the copies. In place of a launch it touches both ends of each tensor, as a kernel may.
// Outputs start as zeros, so that a decoder chooses a token that exists.
class Toucher final : public vm::Watcher {
 public:
  absl::Status Run(const vm::WatchedRegion& watched) override {
    const vm::Region& region = watched.region;
    if (++regions_ > 16 || region.arena_bytes > kMaxRunBytes) {
      return absl::InvalidArgumentError("that is enough");
    }
    const vm::Bases outputs = watched.bases.subspan(vm::kFirstCallerSlot + watched.inputs.size());
    for (const vm::OutputShape& shape : region.outputs) {
      const DType dtype = watched.function.signature.outputs[shape.output].dtype;
      std::fill_n(reinterpret_cast<char*>(outputs[shape.output]),
                  vm::DenseBytes(dtype, region.DimsOf(shape)).value_or(0), 0);
    }
    for (size_t i = 0; i < region.arguments.size(); ++i) {
      const int64_t bytes = watched.notes.bytes[i];
      if (bytes == 0) continue;
      const auto* start = reinterpret_cast<const char*>(region.arguments[i].Resolve(watched.bases));
      sink_ = start[0] ^ start[bytes - 1];
    }
    vm::Region copies = region;
    std::erase_if(copies.commands, [](const vm::Command& command) { return !command.is_copy(); });
    return watched.queue.Run(copies, watched.bases);
  }

 private:
  int regions_ = 0;
  volatile char sink_ = 0;
};

// A valid program may loop for ever, so each jump backwards is made to go by way of a counter.
void BoundLoops(schema::Program& program, schema::Function& function) {
  using enum schema::Opcode;
  constexpr int64_t kTurns = 8;
  constexpr int64_t kPreamble = 2;
  const int64_t fuel = std::ssize(function.registers);
  const int64_t one = fuel + 1;
  function.registers.resize(fuel + 2, schema::RegisterKind::kInt);
  const int64_t message = std::ssize(program.messages);
  program.messages.emplace_back("out of fuel");
  std::vector<schema::Instruction>& code = function.code;
  code.insert(code.begin(), {{kConst, {fuel, kTurns}}, {kConst, {one, 1}}});
  std::vector<schema::Instruction> detours;
  for (int64_t at = 0; at < std::ssize(code); ++at) {
    const std::span kinds = Describe(code[at].opcode).operands;
    for (size_t i = 0; i < kinds.size(); ++i) {
      if (kinds[i].kind != schema::OperandKind::kLabel) continue;
      int64_t& label = code[at].operands[i] += kPreamble;
      if (label > at) continue;
      const int64_t target = std::exchange(label, std::ssize(code) + std::ssize(detours));
      detours.insert(
          detours.end(),
          {{kSub, {fuel, fuel, one}}, {kGuardLessEqual, {one, fuel, message}}, {kJump, {target}}});
    }
  }
  code.insert(code.end(), detours.begin(), detours.end());
}

void Inspect(const schema::Container& container) {
  for (const schema::Program& program : container.manifest().programs) {
    if (schema::CheckFeaturesAreKnown(program).ok()) Require(!Disassemble(program).empty());
  }
  for (const schema::Asset& asset : container.manifest().assets) {
    if (!asset.name.starts_with(schema::kDetailsAssetPrefix)) continue;
    const absl::StatusOr<std::string> bytes = container.Read(asset.data);
    if (bytes.ok()) schema::DecodeDetails(*bytes).IgnoreError();
  }
}

void RunOnTensors(const ModelPtr& model, int64_t size) {
  const auto executor = vm::Executor::Create(model, {{.threads = 1}, true, kMaxRunBytes});
  if (!executor.ok()) return;
  const std::vector<schema::TensorSpec>& specs = model->signature().inputs;
  std::vector<std::vector<int64_t>> shapes(specs.size());
  std::vector<std::vector<std::byte>> data(specs.size());
  std::vector<vm::TensorView> inputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (const schema::Dim& dim : specs[i].shape)
      shapes[i].push_back(dim.size < 0 ? size : dim.size);
    const int64_t bytes = vm::DenseBytes(specs[i].dtype, shapes[i]).value_or(vm::kMaxBytes);
    if (bytes > kMaxRunBytes) return;
    data[i].resize(bytes);
    inputs.push_back({specs[i].name.c_str(), specs[i].dtype, shapes[i], nullptr, data[i].data()});
  }
  (*executor)->OutputShapes(inputs).IgnoreError();
  Require((*executor)->NeededBytes(inputs).value_or(0) >= 0);
  std::vector<vm::OwnedTensor> outputs;
  if ((*executor)->Enqueue(inputs, {.created = &outputs}).ok()) (*executor)->Wait().IgnoreError();
  Require((*executor)->Trim().ok());
  for (size_t i = 0; i < specs.size(); ++i) {
    // A caller's inputs are never written.
    Require(data[i] == std::vector<std::byte>(data[i].size()));
  }
}

void Encode(const ModelPtr& model) {
  const auto encoder = vm::llm::Encoder::Create(model, {{.threads = 1}, true, kMaxRunBytes});
  if (!encoder.ok()) return;
  constexpr std::array kTokens = {0, 0, 0};
  const std::array<vm::llm::Passage, 2> passages = {
      {{.text = "a b", .pair = "c", .truncates = true}, {.tokens = kTokens, .truncates = true}}};
  (*encoder)->Run(passages).IgnoreError();
}

void Generate(const ModelPtr& model) {
  auto language = vm::llm::Language::Load(*model, LanguageKind::kDecoder);
  if (!language.ok()) return;
  auto runner = vm::llm::NewDeviceRunner(
      model, language->description,
      {.cache_bytes = kMaxRunBytes / 16, .max_sequences = 2, .max_step_tokens = 12, .threads = 1});
  if (!runner.ok()) return;
  vm::llm::Generator generator(*std::move(language), *std::move(runner), true);
  // The prompt fills a page of the usual size, which the second request finds in the cache.
  vm::llm::Request request = {.prompt = std::vector<int32_t>(18), .max_tokens = 3};
  request.decoding.sampling = model->language_model()->sampling;
  for (const int32_t alternatives : {0, 2}) {
    request.decoding.alternatives = alternatives;
    const auto generation = generator.Submit(request);
    if (!generation.ok()) return;
    while ((*generation)->Next(/*wait=*/true).value_or(std::nullopt)) {
    }
  }
}

}  // namespace

bool Read(std::string_view input) {
  const std::string path = WriteScratchFile("model.hvm", Repaired(input));
  const absl::StatusOr<ModelPtr> loaded = vm::Model::Load(path, {.device = "cpu"});
  if (!loaded.ok()) {
    // It may be for another machine. It still counts as refused, so that seeds have to run.
    const absl::StatusOr<schema::Container> container = schema::Container::Open(path);
    if (container.ok()) Inspect(*container);
    return false;
  }
  Inspect((*loaded)->container());
  auto& program = const_cast<schema::Program&>((*loaded)->program());
  for (schema::Function& function : program.functions) BoundLoops(program, function);

  Toucher toucher;
  const ModelPtr model = vm::Model::Watched(*loaded, toucher);
  if (!model->language_model()) {
    for (const int64_t size : {3, 0, 16}) RunOnTensors(model, size);
  } else if (model->language_model()->kind == LanguageKind::kEncoder) {
    Encode(model);
  } else {
    Generate(model);
  }
  return true;
}

}  // namespace hvm::fuzz
