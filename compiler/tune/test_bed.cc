#include "compiler/tune/test_bed.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "compiler/codegen/multiprocessors.h"
#include "compiler/lower/tables.h"
#include "schema/base/status.h"
#include "vm/device/cuda/cuda_device.h"

namespace hvm::tune {
namespace {

constexpr std::array<int64_t, vm::kFirstCallerSlot> kNoBases = {};
constexpr int64_t kMaxChain = 64;
constexpr int64_t kMinChain = 4;
constexpr double kChainMicroseconds = 400;
constexpr int64_t kBeyondL2 = int64_t{96} << 20;
constexpr int64_t kSampleElements = 32768;
// A prime, so that the pattern lines up with no row or tile.
constexpr int64_t kPatternElements = 262139;
// Candidates sum in different orders, and then round to as few as eight bits.
constexpr double kAgreement = 1e-2;

template <typename T>
void Put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

template <typename T>
T Get(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

// Floats are small, so that no sum overflows. Integers may be indices, so they are 0.
std::vector<std::byte> Pattern(DType dtype, int64_t count, unsigned seed) {
  std::vector<std::byte> bytes(count * ByteSize(dtype));
  std::minstd_rand random(seed + 1);
  std::uniform_real_distribution<float> small(-0.25F, 0.25F);
  for (int64_t i = 0; i < count && IsFloat(dtype); ++i) {
    std::byte* to = &bytes[i * ByteSize(dtype)];
    if (dtype == DType::kF16) Put(to, FloatToF16(small(random)));
    if (dtype == DType::kBF16) Put(to, FloatToBF16(small(random)));
    if (dtype == DType::kF8E4M3) Put(to, FloatToF8E4M3(small(random)));
    if (dtype == DType::kF32) Put(to, small(random));
    if (dtype == DType::kF64) Put<double>(to, small(random));
  }
  return bytes;
}

// An integer is known by its lowest byte, which tells as well as any whether two are the same.
float AsFloat(const std::byte* element, DType dtype) {
  if (dtype == DType::kF16) return F16ToFloat(Get<uint16_t>(element));
  if (dtype == DType::kBF16) return BF16ToFloat(Get<uint16_t>(element));
  if (dtype == DType::kF8E4M3) return F8E4M3ToFloat(Get<uint8_t>(element));
  if (dtype == DType::kF32) return Get<float>(element);
  if (dtype == DType::kF64) return static_cast<float>(Get<double>(element));
  return Get<uint8_t>(element);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TestBed>> TestBed::Create(
    const Setup& setup, const std::vector<const Entrant*>& entrants, const ir::Value& output,
    schedule::cuda::Point point, schedule::cuda::Examples examples) {
  std::unique_ptr<TestBed> bed(new TestBed(setup, output, std::move(point)));
  bed->examples_ = std::move(examples);
  int kernels = 0;
  for (const Entrant* entrant : entrants) {
    bed->first_kernel_[entrant] = kernels;
    kernels += static_cast<int>(entrant->launches.size());
  }
  HVM_ASSIGN_OR_RETURN(toolchain::TemporaryFolder folder, toolchain::TemporaryFolder::Create());
  const std::string path = bed->folder_.emplace(std::move(folder)).path() + "/candidates.hvm";
  HVM_ASSIGN_OR_RETURN(schema::Container file, Bundle(entrants, setup.target, path));
  HVM_ASSIGN_OR_RETURN(
      bed->device_, vm::cuda::Load(bed->file_.emplace(std::move(file)), setup.driver_library, 0));
  bed->point_[codegen::kMultiprocessorsSymbol] = bed->device_->multiprocessors();
  HVM_ASSIGN_OR_RETURN(bed->queue_, bed->device_->NewQueue({}));
  HVM_ASSIGN_OR_RETURN(bed->status_, bed->device_->NewStatusWord());
  return bed;
}

absl::StatusOr<TestBed::Buffer> TestBed::NewBuffer(const ir::TensorType& type,
                                                   const ir::Constant* contents, bool rotated) {
  const int64_t size = ByteSize(type.dtype);
  const int64_t count = schedule::cuda::At(ir::ElementCount(type.shape), point_);
  Buffer buffer{.bytes = vm::AlignUp(std::max<int64_t>(count, 1) * size, 256)};
  if (rotated) {
    buffer.copies = std::min(kMaxChain, (kBeyondL2 / buffer.bytes) + 1);
    largest_weight_copies_ = std::min(largest_weight_copies_.value_or(kMaxChain), buffer.copies);
  }
  const int64_t total = buffer.bytes * buffer.copies;
  HVM_ASSIGN_OR_RETURN(buffer.memory, device_->Allocate(total));

  const bool real = setup_.real_weights && contents != nullptr && count > 0;
  const ir::Bytes first =
      real ? contents->Read()
           : ir::Bytes::Own(
                 Pattern(type.dtype, std::min(kPatternElements, total / size), buffers_.size()));
  std::byte* base = buffer.memory.get();
  HVM_RETURN_IF_ERROR(queue_->Copy({base, first.span.data(), std::ssize(first.span)}));
  for (int64_t filled = real ? buffer.bytes : std::ssize(first.span); filled < total; filled *= 2) {
    HVM_RETURN_IF_ERROR(queue_->Copy({base + filled, base, std::min(filled, total - filled)}));
  }
  HVM_RETURN_IF_ERROR(queue_->Synchronize());
  return buffer;
}

absl::StatusOr<const TestBed::Buffer*> TestBed::BufferOf(const ir::Value& value) {
  Buffer& buffer = buffers_[{&value, ""}];
  if (buffer.memory != nullptr) return &buffer;
  const ir::ConstantPtr contents = value.constant ? lower::AsStored(value) : nullptr;
  HVM_ASSIGN_OR_RETURN(buffer,
                       NewBuffer({value.storage.dtype, value.shape()}, contents.get(), false));
  if (const auto example = examples_.find(&value); example != examples_.end()) {
    std::vector<int32_t> elements(buffer.bytes / sizeof(int32_t));
    for (int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = example->second(i);
    const auto* bytes = reinterpret_cast<const std::byte*>(elements.data());
    HVM_RETURN_IF_ERROR(queue_->Copy({buffer.memory.get(), bytes, buffer.bytes}));
    HVM_RETURN_IF_ERROR(queue_->Synchronize());
  }
  return &buffer;
}

absl::StatusOr<const TestBed::Buffer*> TestBed::BufferOf(const codegen::Packed& packed) {
  Buffer& buffer = buffers_[{packed.source, packed.form}];
  if (buffer.memory != nullptr) return &buffer;
  HVM_ASSIGN_OR_RETURN(
      buffer, NewBuffer(packed.constant->type(), packed.constant.get(), setup_.cold_weights));
  return &buffer;
}

absl::StatusOr<int64_t> TestBed::Resolve(const Entrant& entrant, const codegen::Argument& argument,
                                         int64_t turn) {
  if (const auto* size = std::get_if<codegen::Size>(&argument)) {
    return schedule::cuda::At(size->value, point_);
  }
  if (const auto* scratch = std::get_if<codegen::Scratch>(&argument)) {
    const int64_t bytes = schedule::cuda::At(entrant.scratch_bytes.at(scratch->index), point_);
    vm::Memory& memory = scratch_[{scratch->index, bytes}];
    if (memory == nullptr) {
      HVM_ASSIGN_OR_RETURN(memory, device_->Allocate(bytes));
    }
    return reinterpret_cast<int64_t>(memory.get());
  }
  const Buffer* buffer = nullptr;
  if (const auto* stored = std::get_if<codegen::Stored>(&argument)) {
    HVM_ASSIGN_OR_RETURN(buffer, BufferOf(*stored->value));
  } else if (const auto* packed = std::get_if<codegen::Packed>(&argument)) {
    HVM_ASSIGN_OR_RETURN(buffer, BufferOf(*packed));
  } else {
    const bool word = std::holds_alternative<codegen::StatusWord>(argument);
    return word ? reinterpret_cast<int64_t>(status_.get()) : 0;
  }
  return reinterpret_cast<int64_t>(buffer->memory.get()) + (turn % buffer->copies * buffer->bytes);
}

absl::StatusOr<vm::Region> TestBed::Chain(const Entrant& entrant, int64_t length) {
  vm::Region region;
  for (int64_t turn = 0; turn < length; ++turn) {
    int kernel = first_kernel_.at(&entrant);
    for (const codegen::Launch& launch : entrant.launches) {
      vm::Command command{.kernel = kernel++,
                          .first_argument = static_cast<uint32_t>(region.arguments.size()),
                          .argument_count = static_cast<uint32_t>(launch.arguments.size())};
      std::ranges::transform(launch.grid, command.grid.begin(),
                             [&](const ir::Dim& dim) { return schedule::cuda::At(dim, point_); });
      if (std::ranges::count(command.grid, 0) > 0) continue;
      region.commands.push_back(command);
      for (const codegen::Argument& argument : launch.arguments) {
        HVM_ASSIGN_OR_RETURN(region.arguments.emplace_back().offset,
                             Resolve(entrant, argument, turn));
      }
    }
  }
  return region;
}

absl::StatusOr<std::vector<float>> TestBed::Sample(const Entrant& entrant) {
  HVM_ASSIGN_OR_RETURN(const vm::Region region, Chain(entrant, 1));
  const DType dtype = output_.storage.dtype;
  HVM_ASSIGN_OR_RETURN(const Buffer* output, BufferOf(output_));
  const int64_t count = schedule::cuda::At(ir::ElementCount(output_.shape()), point_);
  const int64_t window = std::min(count, kSampleElements);
  const int64_t size = ByteSize(dtype);
  // What a candidate leaves unwritten reads as NaN, not as an earlier one's answer.
  std::vector<std::byte> bytes(3 * window * size, std::byte{0xff});
  const auto copy_windows = [&](bool upload) -> absl::Status {
    for (int64_t i = 0; i < 3 && window > 0; ++i) {
      std::byte* host = &bytes[i * window * size];
      std::byte* device = output->memory.get() + ((count - window) * i / 2 * size);
      HVM_RETURN_IF_ERROR(
          queue_->Copy({upload ? device : host, upload ? host : device, window * size}));
    }
    return queue_->Synchronize();
  };
  HVM_RETURN_IF_ERROR(copy_windows(true));
  HVM_RETURN_IF_ERROR(queue_->Run(region, kNoBases));
  HVM_RETURN_IF_ERROR(copy_windows(false));
  std::vector<float> sample(3 * window);
  for (size_t i = 0; i < sample.size(); ++i) sample[i] = AsFloat(&bytes[i * size], dtype);
  return sample;
}

absl::StatusOr<double> TestBed::TimeChain(const Entrant& entrant, int64_t length, int trials) {
  HVM_ASSIGN_OR_RETURN(const vm::Region region, Chain(entrant, length));
  HVM_ASSIGN_OR_RETURN(const std::unique_ptr<vm::Graph> graph, queue_->Capture(region, kNoBases));
  const auto run = [&] { return graph ? graph->Launch(kNoBases) : queue_->Run(region, kNoBases); };
  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial <= trials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    HVM_RETURN_IF_ERROR(run());
    HVM_RETURN_IF_ERROR(run());
    HVM_RETURN_IF_ERROR(queue_->Synchronize());
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / 2);
  }
  return best / static_cast<double>(length);
}

absl::StatusOr<double> TestBed::Time(const Entrant& entrant, int trials) {
  if (chain_length_ == 0) {
    HVM_ASSIGN_OR_RETURN(const double microseconds, TimeChain(entrant, kMinChain, 1));
    chain_length_ = std::clamp(static_cast<int64_t>(kChainMicroseconds / (microseconds + 1e-3)),
                               kMinChain, kMaxChain);
    chain_length_ = std::max(chain_length_, largest_weight_copies_.value_or(0));
  }
  return TimeChain(entrant, chain_length_, trials);
}

bool Agree(const std::vector<float>& a, const std::vector<float>& b) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] && std::isinf(a[i])) continue;
    if (std::isnan(a[i]) && std::isnan(b[i])) continue;
    error += std::pow(a[i] - b[i], 2);
    norm += std::pow(a[i], 2);
  }
  return std::isfinite(error) && error <= kAgreement * kAgreement * norm;
}

}  // namespace hvm::tune
