#include "tests/fuzz/stand_ins.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "schema/assembler.h"
#include "schema/container.h"
#include "schema/language_model.h"
#include "schema/step.h"
#include "vm/device/cpu/shared_object.h"

namespace hvm::fuzz {
namespace {

namespace decoder = schema::decoder;
namespace encoder = schema::encoder;
using enum DType;
using schema::Assembler;
using schema::Opcode;
using schema::Register;
using Assets = std::map<std::string, std::string>;

constexpr auto kPointer = schema::ParameterKind::kPointer;
constexpr int32_t kEndToken = 256;  // Those before it are bytes.
constexpr int32_t kVocabulary = 260;
constexpr int32_t kContext = 256;

std::mutex speech_mutex;
std::string reversed_speech;

// The arguments are the next tokens, their log-probabilities and the logits.
void Speak(const int64_t* args, int64_t row, int64_t, int64_t, void*) {
  const std::scoped_lock lock(speech_mutex);
  int32_t token = kEndToken;
  if (!reversed_speech.empty()) {
    token = static_cast<uint8_t>(reversed_speech.back());
    reversed_speech.pop_back();
  }
  reinterpret_cast<int32_t*>(args[0])[row] = token;
  reinterpret_cast<float*>(args[1])[row] = -1;
  float* logits = reinterpret_cast<float*>(args[2]) + row * kVocabulary;
  std::fill_n(logits, kVocabulary, 0);
  logits[token] = 1;
}

// Gives each passage two numbers.
void Summarize(const int64_t* args, int64_t row, int64_t, int64_t, void*) {
  std::fill_n(reinterpret_cast<float*>(args[0]) + 2 * row, 2, row);
}

void DoNothing(const int64_t*, int64_t, int64_t, int64_t, void*) {}

schema::Dim Named(const char* name) { return {.text = name}; }

schema::Program ProgramOf(std::vector<schema::Function> functions, schema::Kernel kernel) {
  return {.target = "cpu",
          .functions = std::move(functions),
          .kernels = {std::move(kernel)},
          .launches = {{.ops = {"stand_in"}}},
          .messages = {"too long"}};
}

schema::Function DecoderStep(const char* name) {
  const schema::Dim t = Named("T");
  const schema::Dim b = Named("B");
  const schema::Dim vocabulary = {kVocabulary};
  Assembler step(
      name,
      schema::Signature{{{decoder::kLengths.name, kI32, {b}},
                         {decoder::kTokens.name, kI32, {t}},
                         {decoder::kPreviousTokens, kI32, {{decoder::kMaxSequences}}},
                         {decoder::kPositions.name, kI32, {t}},
                         {decoder::kCacheSlots.name, kI32, {t}},
                         {decoder::kStarts.name, kI32, {Named("B + 1")}},
                         {decoder::kPageTable.name, kI32, {b, Named("W")}},
                         {decoder::kSamplingReals.name, kF32, {b, {decoder::kRealColumns}}},
                         {decoder::kSamplingIntegers.name, kI32, {b, {decoder::kIntegerColumns}}},
                         {decoder::kBiasTokens.name, kI32, {Named("N")}},
                         {decoder::kBiasValues.name, kF32, {Named("N")}},
                         {decoder::kKvCache, kF16, {Named("P"), {16}}, true},
                         {decoder::kTokenCounts, kI32, {Named("S"), vocabulary}, true}},
                        {{decoder::kNextTokens, kI32, {b}},
                         {decoder::kLogProbabilities, kF32, {b}},
                         {decoder::kLogits, kF32, {b, vocabulary}}}});
  const Register rows = step.Dim(0, 0);
  step.Launch(0, 0, {rows, step.Const(1), step.Const(1)},
              {step.Output(0, {rows}), step.Output(1, {rows}),
               step.Output(2, {rows, step.Const(kVocabulary)})});
  step.Return();
  return std::move(step).Finish();
}

schema::Program Decoder() {
  return ProgramOf({DecoderStep(decoder::kPrefill), DecoderStep(decoder::kDecode)},
                   {.name = "speak", .parameters = {kPointer, kPointer, kPointer}});
}

schema::Program Encoder(const char* output) {
  const std::vector shape = {Named("batch"), Named("sequence")};
  Assembler main("main", schema::Signature{{{encoder::kInputIds, kI32, shape},
                                            {encoder::kAttentionMask, kI32, shape},
                                            {encoder::kTokenTypeIds, kI32, shape}},
                                           {{output, kF32, {shape[0], {2}}}},
                                           {{"batch", 1, 4}, {"sequence", 1, 64}}});
  const Register rows = main.Dim(0, 0);
  main.Bind(0, rows, 0, 0);
  main.Bind(1, main.Dim(0, 1), 0, 1);
  main.Launch(0, 0, {rows, main.Const(1), main.Const(1)}, {main.Output(0, {rows, main.Const(2)})});
  main.Return();
  return ProgramOf({std::move(main).Finish()}, {.name = "summarize", .parameters = {kPointer}});
}

schema::Program Copier(DType dtype) {
  const std::vector shape = {Named("rows"), Named("columns")};
  Assembler main("main", schema::Signature{{{"x", dtype, shape}}, {{"y", dtype, shape}}});
  const Register rows = main.Dim(0, 0);
  const Register columns = main.Dim(0, 1);
  const Register count = main.Binary(Opcode::kMul, rows, columns);
  main.Copy(main.Output(0, {rows, columns}), main.Input(0),
            main.Binary(Opcode::kMul, count, main.Const(ByteSize(dtype))));
  main.Return();
  return ProgramOf({std::move(main).Finish()}, {.name = "unused"});
}

schema::Program Loop() {
  using enum schema::RegisterKind;
  const std::vector shape = {Named("n")};
  Assembler main("main", schema::Signature{{{"x", kU8, shape}}, {{"y", kU8, shape}}, {{"n", 1}}});
  const Register n = main.Dim(0, 0);
  main.Bind(0, n, 0, 0);
  main.CheckDim(0, 0, n);
  main.GuardLessEqual(n, main.Const(64), 0);
  const Register planned = main.View(main.Arena(main.Const(512)), main.Const(256), n);
  main.Copy(planned, main.Input(0), n);
  const Register left = main.NewRegister(kInt);
  const Register carried = main.NewRegister(kTensor);
  main.Move(left, main.Read(main.Weight(0), kI32));
  main.Move(carried, planned);
  const schema::Label body = main.NewLabel();
  const schema::Label end = main.NewLabel();
  main.Place(body);
  main.Move(carried, main.Call(1, {carried, n}, {kTensor})[0]);
  main.Move(left, main.Binary(Opcode::kSub, left, main.Const(1)));
  main.Branch(main.Binary(Opcode::kLess, main.Const(0), left), body, end);
  main.Place(end);
  main.Copy(main.Output(0, {n}), carried, n);
  main.Return();

  Assembler turn("turn", {kTensor, kInt}, {kTensor});
  const Register size = Assembler::Parameter(1);
  const Register copy = turn.Alloc(size);
  turn.Copy(copy, Assembler::Parameter(0), size);
  turn.Launch(0, 0, {size, size, size}, {copy, turn.Status(), size});
  turn.Return({copy});
  schema::Program program =
      ProgramOf({std::move(main).Finish(), std::move(turn).Finish()},
                {.name = "idle", .parameters = {kPointer, kPointer, schema::ParameterKind::kI32}});
  program.weights = {{"turns", kI32, {1}}};
  return program;
}

std::string ByteTokenizer() {
  std::string vocabulary = R"("</s>": 256, "<s>": 257)";
  for (int byte = 0; byte < kEndToken; ++byte) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    absl::StrAppend(&vocabulary, ", \"",
                    is_plain ? std::string(1, byte) : absl::StrFormat("<0x%02X>", byte),
                    "\": ", byte);
  }
  return absl::StrCat(
      R"({"added_tokens": [{"id": 256, "content": "</s>", "special": true}],
          "post_processor": {"type": "BertProcessing", "cls": ["<s>", 257], "sep": ["</s>", 256]},
          "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
          "model": {"type": "BPE", "byte_fallback": true, "merges": [], "vocab": {)",
      vocabulary, "}}}");
}

Assets TextAssets(schema::LanguageModel::Kind kind) {
  const schema::LanguageModel model = {.kind = kind,
                                       .context_length = kContext,
                                       .vocabulary = kVocabulary,
                                       .special_tokens = {{"eos_token", "</s>"}},
                                       .page_size = 16,
                                       .end_tokens = {kEndToken}};
  return {{schema::kLanguageModelAsset, Encode(model)}, {schema::kTokenizerAsset, ByteTokenizer()}};
}

Assets ChatAssets(const char* tag, const char* arguments) {
  Assets assets = TextAssets(schema::LanguageModel::Kind::kDecoder);
  assets[schema::kChatTemplateAsset] = absl::StrCat(
      "{% for tool in tools or [] %}{{ tool.function.description }}{% endfor %}"
      "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% for call in m.tool_calls %}",
      tag, "{{ {'name': call.function.name, '", arguments,
      "': call.function.arguments} | tojson }}{% endfor %}{{ eos_token }}{% endfor %}{{ cue }}");
  return assets;
}

void WriteModel(const std::string& path, schema::Program program, const Assets& assets) {
  constexpr int32_t kTurns = 3;
  schema::ContainerWriter writer = schema::ContainerWriter::Create(path).value();
  program.kernels[0].binary = writer.AddCompressed("no code").value();
  for (schema::Weight& weight : program.weights) {
    weight.data = writer.AddMapped(std::as_bytes(std::span(&kTurns, 1))).value();
  }
  schema::Manifest manifest = {"fuzz", {std::move(program)}};
  for (const auto& [name, contents] : assets) {
    // Stored as they are, a mutator can change them.
    manifest.assets.push_back({name, writer.AddMapped(std::as_bytes(std::span(contents))).value()});
  }
  if (!std::move(writer).Finish(manifest).ok()) throw std::runtime_error("cannot write " + path);
}

}  // namespace

std::vector<server::ModelFile> WriteStandIns(const std::string& folder) {
  std::vector<server::ModelFile> files;
  const auto write = [&](const char* name, schema::Program program, const Assets& assets = {}) {
    files.push_back({name, absl::StrCat(folder, "/", name, ".hvm")});
    WriteModel(files.back().path, std::move(program), assets);
  };
  write("qwen", Decoder(), ChatAssets("<tool_call>", "arguments"));
  write("llama3", Decoder(), ChatAssets("", "parameters"));
  const Assets assets = TextAssets(schema::LanguageModel::Kind::kEncoder);
  write("embed", Encoder(encoder::kEmbedding), assets);
  write("rerank", Encoder(encoder::kScores), assets);
  write("loop", Loop());
  for (int i = 0; i < kInterfaceDTypeCount; ++i) {
    write(Name(static_cast<DType>(i)), Copier(static_cast<DType>(i)));
  }
  return files;
}

void SetSpeech(const std::string& speech) {
  const std::scoped_lock lock(speech_mutex);
  reversed_speech.assign(speech.rbegin(), speech.rend());
}

}  // namespace hvm::fuzz

namespace hvm::vm::cpu {

absl::StatusOr<std::unique_ptr<SharedObject>> SharedObject::Load(std::string_view /*image*/) {
  return std::unique_ptr<SharedObject>(new SharedObject);
}

SharedObject::~SharedObject() = default;

void* SharedObject::Find(const std::string& symbol) const {
  if (symbol.empty()) return nullptr;
  return reinterpret_cast<void*>(symbol == "speak"       ? fuzz::Speak
                                 : symbol == "summarize" ? fuzz::Summarize
                                                         : fuzz::DoNothing);
}

}  // namespace hvm::vm::cpu
