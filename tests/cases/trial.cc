#include "tests/cases/trial.h"

#include <cmath>
#include <cstring>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "vm/api/handles.h"
#include "vm/executor/executor.h"

namespace hvm::cases {
namespace {

using Bytes = std::vector<std::byte>;

// Calls visit(narrow, widen) with the conversions between a double and how `dtype` is stored.
void WithConversions(DType dtype, const auto& visit) {
  const auto plain = [&]<typename T>(T) {
    visit([](double x) { return static_cast<T>(x); }, [](T x) { return static_cast<double>(x); });
  };
  switch (dtype) {
    case DType::kF16:
      return visit(FloatToF16, F16ToFloat);
    case DType::kBF16:
      return visit(FloatToBF16, BF16ToFloat);
    case DType::kF32:
      return plain(float{});
    case DType::kF64:
      return plain(double{});
    case DType::kI8:
      return plain(int8_t{});
    case DType::kU8:
      return plain(uint8_t{});
    case DType::kI32:
      return plain(int32_t{});
    case DType::kI64:
      return plain(int64_t{});
    default:
      throw std::invalid_argument(absl::StrCat("the cases cannot use ", Name(dtype)));
  }
}

Bytes Encode(const std::vector<double>& values, DType dtype) {
  Bytes bytes(values.size() * ByteSize(dtype));
  WithConversions(dtype, [&](auto narrow, auto) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto stored = narrow(values[i]);
      std::memcpy(&bytes[i * sizeof(stored)], &stored, sizeof(stored));
    }
  });
  return bytes;
}

std::vector<double> Decode(const void* data, size_t count, DType dtype) {
  std::vector<double> values(count);
  WithConversions(dtype, [&](auto narrow, auto widen) {
    const auto* stored = static_cast<const decltype(narrow(0))*>(data);
    for (size_t i = 0; i < count; ++i) values[i] = widen(stored[i]);
  });
  return values;
}

std::string InputName(size_t index) { return absl::StrCat("x", index); }

}  // namespace

// A few units in the last place for the short types; for the others, what long sums lose.
double Tolerance(DType dtype, bool tf32) {
  if (dtype == DType::kF16) return 4 * 0x1p-10;
  if (dtype == DType::kBF16) return 4 * 0x1p-7;
  if (dtype == DType::kF32) return tf32 ? 8 * 0x1p-10 : 1e-5;
  return dtype == DType::kF64 ? 1e-13 : 0;
}

// An error counts against the element's own size plus the typical one.
std::string FirstDifference(const std::vector<double>& got, const oracle::Array& want,
                            double tolerance) {
  double squares = 0;
  for (const double value : want.values) squares += std::isfinite(value) ? value * value : 0;
  const double typical = std::sqrt(squares / static_cast<double>(got.size()));
  for (size_t i = 0; i < got.size(); ++i) {
    const double exact = want.values[i];
    const bool close = std::abs(got[i] - exact) <= tolerance * (std::abs(exact) + typical);
    if (std::isnan(exact) ? std::isnan(got[i]) : std::isinf(exact) ? got[i] == exact : close) {
      continue;
    }
    return absl::StrCat("element ", i, " of [", absl::StrJoin(want.shape, ", "), "] is ", got[i],
                        ", not ", exact);
  }
  return "";
}

std::vector<double> Fetch(const Model& model, const Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : tensor.shape) count *= size;
  return Decode(model.Copy({tensor}, HVM_HOST)[0].data, count, static_cast<DType>(tensor.dtype));
}

StatefulExecutor::StatefulExecutor(const Model& model) {
  const std::shared_ptr<const vm::Model>& loaded = model.handle()->model;
  executor_ = vm::Executor::Create(loaded, loaded->program().functions.front().name,
                                   loaded->device().NewQueue({}).value(), /*graphs=*/true)
                  .value();
}

StatefulExecutor::~StatefulExecutor() = default;

Tensors StatefulExecutor::Run(const std::vector<Tensor>& inputs) {
  std::vector<vm::TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    views.push_back({input.name.c_str(), static_cast<DType>(input.dtype), input.shape, nullptr,
                     static_cast<std::byte*>(input.data), vm::MemoryKind::kDevice});
  }
  std::vector<vm::OwnedTensor> outputs;
  const absl::Status status = executor_->Run(views, {.created = &outputs});
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return Tensors(vm::NewTensors(std::move(outputs)));
}

Tensor DeviceArrays::Add(const std::string& name, const oracle::Array& array, DType dtype) {
  Bytes bytes = Encode(array.values, dtype);
  const Tensor host = {name, static_cast<hvm_dtype>(dtype), array.shape, bytes.data()};
  return tensors_.emplace_back(buffers_.emplace_back(model_.Copy({host}, HVM_DEVICE))[0]);
}

Trial::Trial(Case subject, DType dtype, const CompileOptions& options,
             const std::function<void(const ir::Graph&)>& before_compiling)
    : case_(std::move(subject)),
      dtype_(dtype),
      tolerance_(Tolerance(options.dtype.value_or(dtype), options.tf32)),
      folder_(toolchain::TemporaryFolder::Create().value()),
      path_(folder_.path() + "/case.hvm") {
  ir::Graph& graph = *module_.functions.emplace_back(std::make_unique<ir::Graph>("main"));
  Values values;
  for (const Operand& operand : case_.operands) {
    const ir::TensorType type = {TypeOf(operand), operand.shape};
    if (operand.constant) {
      const oracle::Array& weight = operands_.emplace_back(Draw(operand, {}));
      values.push_back(graph.AddConstant(
          std::make_shared<ir::Constant>(type, ir::Bytes::Own(Encode(weight.values, type.dtype)))));
    } else {
      operands_.emplace_back();
      values.push_back(graph.AddInput(InputName(values.size()), type));
    }
  }
  graph.AddOutput("y", case_.build(values));
  if (before_compiling) before_compiling(graph);
  const absl::Status status = Compile(module_, path_, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

oracle::Array Trial::Draw(const Operand& operand, const Sizes& sizes) {
  oracle::Index shape;
  for (const ir::Dim& dim : operand.shape) {
    shape.push_back(dim.constant() ? *dim.constant() : sizes.at(dim.atom()->name));
  }
  const oracle::Array exact =
      oracle::Tabulate(shape, [&](const oracle::Index& at) { return operand.fill(at, random_); });
  const DType dtype = TypeOf(operand);
  return {shape, Decode(Encode(exact.values, dtype).data(), exact.values.size(), dtype)};
}

std::string Trial::Run(const Model& model, Executor& executor, const Sizes& sizes,
                       hvm_memory memory) {
  const auto place = [&](const std::string& name, const oracle::Array& array, DType dtype) {
    Bytes bytes = Encode(array.values, dtype);
    const Tensor host = {name, static_cast<hvm_dtype>(dtype), array.shape, bytes.data()};
    return buffers_.emplace_back(model.Copy({host}, memory))[0];
  };
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = case_.operands[i];
    if (operand.constant) continue;
    operands_[i] = Draw(operand, sizes);
    inputs.push_back(place(InputName(i), operands_[i], TypeOf(operand)));
  }
  const oracle::Array want = case_.expect(operands_);
  const oracle::Array wrong = Map(want, [](double x) { return std::abs(x) < 20 ? 99 : 0; });
  const Tensor output = place("y", wrong, dtype_);

  executor.RunInto(inputs, {output});

  return FirstDifference(Fetch(model, output), want, tolerance_);
}

std::string Trial::RunAll() {
  const Model model(path_);
  Executor executor(model);
  // The first sizes recur: to be captured, then replayed at other addresses, then from the host.
  std::vector<Sizes> order = case_.sizes;
  order.insert(order.end(), 3, order.front());
  for (size_t run = 0; run < order.size(); ++run) {
    const hvm_memory memory = run + 1 == order.size() ? HVM_HOST : HVM_DEVICE;
    const std::string difference = Run(model, executor, order[run], memory);
    if (difference.empty()) continue;
    return absl::StrCat("run ", run, ", at ",
                        absl::StrJoin(order[run], " ", absl::PairFormatter("=")), ": ", difference);
  }
  return "";
}

}  // namespace hvm::cases
