#include "compiler/schedule/cuda/matmul/cublas_lt.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/codegen/overflow.h"
#include "compiler/ops/experts.h"

namespace hvm::schedule::cuda {
namespace {

// What NVIDIA recommends for Hopper.
constexpr int64_t kGemmWorkspaceBytes = int64_t{32} << 20;
constexpr const char* kGemmLibraryName = "cuBLASLt";

// A graph cannot patch the library's arguments, so it never sees the caller's memory.
bool HasFixedAddress(const ir::Value& value) {
  if (value.constant) return true;
  return value.producer != nullptr && value.producer->regions.empty() && !ir::IsOutput(value);
}

bool SameOffset(const ir::Dim& a, const ir::Dim& b) { return ir::Recombine(a - b) == 0; }

// The value with a fixed address of which `element` is simply the one at `offset`, or null.
const ir::Value* LoadedFrom(const fusion::Fused& fused, const ir::Expr& element,
                            const ir::Dim& offset) {
  if (element->kind != ir::ExprNode::Kind::kLoad || element->operand == fusion::kAnchorResult) {
    return nullptr;
  }
  const ir::Value* value = fused.buffers()[element->operand];
  return HasFixedAddress(*value) && SameOffset(element->position[0], offset) ? value : nullptr;
}

// The value that is already the dense array of `dtype` that `read` gives, or null.
const ir::Value* DenseArray(const fusion::Fused& fused, const ir::Shape& extents,
                            const fusion::Reader& read, DType dtype) {
  const ir::Position at = ir::NewPosition(extents);
  const ir::Value* value = LoadedFrom(fused, read(at), ir::Flatten(at, extents));
  return value != nullptr && value->storage.dtype == dtype ? value : nullptr;
}

void CollectSummands(const ir::Expr& sum, std::vector<ir::Expr>& summands) {
  if (sum->kind != ir::ExprNode::Kind::kCall || sum->fn != ir::Fn::kAdd) {
    summands.push_back(sum);
    return;
  }
  for (const ir::Expr& part : sum->args) CollectSummands(part, summands);
}

// [batch..., k, n] as [batch..., n, k], the order that tensor cores prefer.
Packed PackColumns(const ir::Value& weight, DType element) {
  ir::Shape shape = weight.shape();
  std::swap(shape.end()[-1], shape.end()[-2]);
  const ir::Position at = ir::NewPosition(shape);
  ir::Position from = at;
  std::swap(from.end()[-1], from.end()[-2]);
  return {
      &weight, absl::StrCat("columns of ", Name(element)),
      ir::Evaluate({element, shape}, {at, ir::Load(0, weight.dtype(), from)}, {weight.constant})};
}

// The library takes a bias only in the result's type.
Argument BiasAs(const ir::Value& bias, DType dtype) {
  if (bias.storage.dtype == dtype) return Stored{&bias};
  const ir::Position at = ir::NewPosition(bias.shape());
  return Packed{
      &bias, Name(dtype),
      ir::Evaluate({dtype, bias.shape()}, {at, ir::Load(0, bias.dtype(), at)}, {bias.constant})};
}

// Finishes a kernel of cublas_lt.cuh, whose dense array has `count` elements.
Launch LaunchOverVectors(codegen::ProblemWriter& writer, const std::string& call,
                         const ir::Dim& count, int lanes, const Gpu& gpu, Schedule& schedule) {
  constexpr int kThreads = 128;
  writer.AddConstant("kThreads", kThreads);
  writer.AddConstant("kLanes", lanes);
  writer.AddSize("Count", count);
  return FinishLaunch(writer, "matmul/cublas_lt.cuh", call,
                      {ir::CeilDiv(count, int64_t{kThreads} * lanes), kThreads}, gpu, schedule);
}

}  // namespace

std::optional<GemmRecipe> GemmRecipe::For(const fusion::Fused& fused, const Target& target) {
  if (fused.group().anchor != fusion::Anchor::kMatmul || WeightFormatOf(fused.group()) ||
      ops::IsGathered(fused.root())) {
    return std::nullopt;
  }
  GemmRecipe recipe(fused, target);
  if (!ir::ProveLessEqual(1, recipe.view_.k)) return std::nullopt;
  return recipe;
}

GemmRecipe::GemmRecipe(const fusion::Fused& fused, const Target& target)
    : fused_(fused), target_(target), view_(fused) {
  const DType element = CommonElement(fused, {0, 1});
  gemm_ = {.operand_type = element,
           .tf32 = element == DType::kF32 && Gpu(target).tf32,
           .transposed_b = true,
           .workspace_bytes = kGemmWorkspaceBytes};
  a_ = DenseArray(fused, {view_.batches, view_.m, view_.k}, view_.a, element);
  if (view_.weight == nullptr) {
    const auto transposed = [&](const ir::Position& at) { return view_.b({at[0], at[2], at[1]}); };
    b_ = DenseArray(fused, {view_.batches, view_.n, view_.k}, transposed, element);
    if (b_ == nullptr) {
      gemm_.transposed_b = false;
      b_ = DenseArray(fused, {view_.batches, view_.k, view_.n}, view_.b, element);
    }
  }
  if (TakeEpilogue()) {
    gemm_.result_type = result_->storage.dtype;
    gemm_.has_bias = bias_ != nullptr;
    gemm_.has_addend = addend_ != nullptr;
  }
}

// The library adds a bias and a residual, and then rounds once. Its activations are left alone:
// its GELU is an approximation, and it does not promise that its ReLU keeps a NaN. Nor can it
// report an overflow.
bool GemmRecipe::TakeEpilogue() {
  if (fused_.paired() || codegen::IsNarrowedToF16(fused_.output())) return false;
  const ir::Shape extents = {view_.batches, view_.m, view_.n};
  const ir::Position at = ir::NewPosition(extents);
  const ir::Dim offset = ir::Flatten(at, extents);
  const fusion::Store store = view_.c(at);
  const DType dtype = fused_.output().storage.dtype;
  if (!store.earlier.empty() || !HasFixedAddress(fused_.output()) ||
      !SameOffset(store.offset, offset) || (dtype != DType::kF32 && dtype != gemm_.operand_type)) {
    return false;
  }

  std::vector<ir::Expr> summands;
  CollectSummands(store.value, summands);
  const size_t products = std::erase_if(summands, [](const ir::Expr& summand) {
    return summand->kind == ir::ExprNode::Kind::kLoad && summand->operand == fusion::kAnchorResult;
  });
  const auto take = [&](const ir::Dim& loaded_at, const auto& suits) -> const ir::Value* {
    for (auto summand = summands.begin(); summand != summands.end(); ++summand) {
      const ir::Value* value = LoadedFrom(fused_, *summand, loaded_at);
      if (value == nullptr || !suits(*value)) continue;
      summands.erase(summand);
      return value;
    }
    return nullptr;
  };
  const ir::Value* bias = take(at[2], [&](const ir::Value& value) {
    const bool converts = value.constant && std::ranges::is_sorted(value.storage.order);
    return view_.batches == 1 && (value.storage.dtype == dtype || converts);
  });
  const ir::Value* addend =
      take(offset, [&](const ir::Value& value) { return value.storage.dtype == dtype; });
  if (products != 1 || !summands.empty()) return false;
  bias_ = bias;
  addend_ = addend;
  result_ = &fused_.output();
  return true;
}

// Groups with one Key may differ in where their tensors lie, and so in what these launches cost.
std::string GemmRecipe::KeyAt(const Point& point) const {
  return absl::StrCat(Key(fused_, target_, point), " by ", a_ == nullptr ? "gather a, " : "",
                      b_ == nullptr && view_.weight == nullptr ? "gather b, " : "",
                      kGemmLibraryName, result_ == nullptr ? ", finish" : "");
}

Launch GemmRecipe::Gather(const ir::Shape& extents, const fusion::Reader& read, Scratch to,
                          Schedule& schedule) const {
  const ir::Dim count = ir::ElementCount(extents);
  const int lanes = codegen::Lanes(extents.back(), 16 / ByteSize(gemm_.operand_type));
  codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
  writer.AddType("Element", codegen::TypeName(gemm_.operand_type));
  writer.AddPointer("dense", gemm_.operand_type, to);
  writer.AddReader("Read", {{count}, lanes},
                   [&](const ir::Position& at) { return read(ir::Unflatten(at[0], extents)); });
  Launch launch =
      LaunchOverVectors(writer, "GatherOperand(problem)", count, lanes, Gpu(target_), schedule);
  launch.kernel.name = "gather_operand";
  launch.description = absl::StrCat("gather x", lanes);
  return launch;
}

Launch GemmRecipe::Finish(Scratch product, Schedule& schedule) const {
  const ir::Shape extents = {view_.batches, view_.m, fused_.paired() ? view_.n / 2 : view_.n};
  const ir::Dim count = view_.batches * view_.m * view_.n;
  const int lanes =
      codegen::Lanes(view_.n, std::min(8, 16 / ByteSize(fused_.output().storage.dtype)));
  codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
  writer.AddPointer("dense", DType::kF32, product);
  writer.AddWriter("Write", {{count}, lanes},
                   [&](const ir::Position& at) { return view_.c(ir::Unflatten(at[0], extents)); });
  Launch launch =
      LaunchOverVectors(writer, "FinishProduct(problem)", count, lanes, Gpu(target_), schedule);
  launch.kernel.name.insert(0, "finish_");
  launch.description = absl::StrCat("finish x", lanes);
  return launch;
}

std::vector<Launch> GemmRecipe::Build(const schema::GemmAlgorithm& algorithm,
                                      Schedule& schedule) const {
  std::vector<Launch> launches;
  schedule.scratch_bytes.clear();
  const auto scratch = [&](const ir::Shape& shape, DType dtype) {
    schedule.scratch_bytes.push_back(ir::ElementCount(shape) * ByteSize(dtype));
    return Scratch{static_cast<int>(schedule.scratch_bytes.size()) - 1};
  };
  const auto operand = [&](const ir::Value* in_place, const ir::Shape& extents,
                           const fusion::Reader& read) -> Argument {
    if (in_place != nullptr) return Stored{in_place};
    const Scratch dense = scratch(extents, gemm_.operand_type);
    launches.push_back(Gather(extents, read, dense, schedule));
    return dense;
  };
  const Argument a = operand(a_, {view_.batches, view_.m, view_.k}, view_.a);
  const Argument b = view_.weight != nullptr
                         ? PackColumns(*view_.weight, gemm_.operand_type)
                         : operand(b_, {view_.batches, view_.k, view_.n}, view_.b);
  const Argument result = result_ != nullptr
                              ? Argument(Stored{result_})
                              : scratch({view_.batches, view_.m, view_.n}, DType::kF32);
  const Scratch workspace = scratch({gemm_.workspace_bytes}, DType::kU8);

  Launch call = {
      .kernel = {.name = absl::StrCat("cublaslt_", Name(gemm_.operand_type)), .gemm = gemm_},
      .grid = {view_.n, view_.m, view_.batches},
      .arguments = {result, a, b, workspace, Size{view_.k, true}},
      .description = NameOf(algorithm)};
  call.kernel.gemm->hint = algorithm;
  if (bias_ != nullptr) call.arguments.push_back(BiasAs(*bias_, gemm_.result_type));
  if (addend_ != nullptr) call.arguments.emplace_back(Stored{addend_});
  launches.push_back(std::move(call));
  if (result_ == nullptr) launches.push_back(Finish(std::get<Scratch>(result), schedule));
  return launches;
}

std::string NameOf(const schema::GemmAlgorithm& algorithm) {
  std::string name = absl::StrCat(kGemmLibraryName, " ", algorithm.library_version);
  for (const uint64_t word : algorithm.words) absl::StrAppend(&name, " ", absl::Hex(word));
  return name;
}

std::optional<schema::GemmAlgorithm> AlgorithmNamed(const std::string& name) {
  const std::vector<std::string> parts = absl::StrSplit(name, ' ');
  schema::GemmAlgorithm algorithm;
  if (parts.size() != 2 + algorithm.words.size() || parts[0] != kGemmLibraryName ||
      !absl::SimpleAtoi(parts[1], &algorithm.library_version)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < algorithm.words.size(); ++i) {
    if (!absl::SimpleHexAtoi(parts[2 + i], &algorithm.words[i])) return std::nullopt;
  }
  return algorithm;
}

std::optional<Schedule> ScheduleGemm(const Space& space, const fusion::Fused& fused,
                                     const Target& target) {
  if (target.tuned.empty()) return std::nullopt;
  const std::optional<GemmRecipe> recipe = GemmRecipe::For(fused, target);
  if (!recipe) return std::nullopt;
  Schedule schedule;
  std::optional<schema::GemmAlgorithm> last;
  for (const Point& point : Points(space)) {
    const auto record = target.tuned.find(recipe->KeyAt(point));
    const auto algorithm =
        record == target.tuned.end() ? std::nullopt : AlgorithmNamed(record->second);
    if (!algorithm) return std::nullopt;
    if (std::exchange(last, algorithm) != algorithm) {
      schedule.variants.push_back(
          {.size = space.size, .launches = recipe->Build(*algorithm, schedule)});
    }
    schedule.variants.back().limit = At(space.size, point);
  }
  return schedule;
}

}  // namespace hvm::schedule::cuda
