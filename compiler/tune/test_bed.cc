#include "compiler/tune/test_bed.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <limits>
#include <random>

#include "schema/status.h"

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
    if (dtype == DType::kF32) Put(to, small(random));
    if (dtype == DType::kF64) Put<double>(to, small(random));
  }
  return bytes;
}

// An integer is known by its lowest byte, which tells as well as any whether two are the same.
float AsFloat(const std::byte* element, DType dtype) {
  if (dtype == DType::kF16) return F16ToFloat(Get<uint16_t>(element));
  if (dtype == DType::kBF16) return BF16ToFloat(Get<uint16_t>(element));
  if (dtype == DType::kF32) return Get<float>(element);
  if (dtype == DType::kF64) return static_cast<float>(Get<double>(element));
  return Get<uint8_t>(element);
}

}  // namespace

absl::StatusOr<TestBed> TestBed::Create(const vm::Device& device, const ir::Value& output,
                                        kernels::cuda::Point point, bool cold_weights) {
  TestBed bed(device, output, std::move(point));
  bed.cold_weights_ = cold_weights;
  HVM_ASSIGN_OR_RETURN(bed.queue_, device.NewQueue({}));
  HVM_ASSIGN_OR_RETURN(bed.status_, device.NewStatusWord());
  return bed;
}

absl::StatusOr<const TestBed::Buffer*> TestBed::BufferOf(const ir::Value& value, DType dtype,
                                                         const ir::Shape& shape, bool rotated) {
  if (const auto found = buffers_.find(&value); found != buffers_.end()) return &found->second;
  const int64_t count = kernels::cuda::At(ir::ElementCount(shape), point_);
  Buffer buffer{.bytes = vm::AlignUp(std::max<int64_t>(count, 1) * ByteSize(dtype), 256)};
  if (rotated) buffer.copies = std::min(kMaxChain, (kBeyondL2 / buffer.bytes) + 1);
  const int64_t total = buffer.bytes * buffer.copies;
  HVM_ASSIGN_OR_RETURN(buffer.memory, device_.Allocate(total));

  const std::vector<std::byte> pattern =
      Pattern(dtype, std::min(kPatternElements, total / ByteSize(dtype)), buffers_.size());
  std::byte* base = buffer.memory.get();
  HVM_RETURN_IF_ERROR(queue_->Copy({base, pattern.data(), std::ssize(pattern)}));
  for (int64_t filled = std::ssize(pattern); filled < total; filled *= 2) {
    HVM_RETURN_IF_ERROR(queue_->Copy({base + filled, base, std::min(filled, total - filled)}));
  }
  HVM_RETURN_IF_ERROR(queue_->Synchronize());
  return &(buffers_[&value] = std::move(buffer));
}

absl::StatusOr<int64_t> TestBed::Resolve(const kernels::Argument& argument, int64_t turn) {
  const Buffer* buffer = nullptr;
  if (const auto* size = std::get_if<kernels::Size>(&argument)) {
    return kernels::cuda::At(size->value, point_);
  }
  if (const auto* stored = std::get_if<kernels::Stored>(&argument)) {
    const ir::Value& value = *stored->value;
    HVM_ASSIGN_OR_RETURN(buffer, BufferOf(value, value.storage.dtype, value.shape(), false));
  } else if (const auto* packed = std::get_if<kernels::Packed>(&argument)) {
    const ir::TensorType& type = packed->constant->type();
    HVM_ASSIGN_OR_RETURN(buffer, BufferOf(*packed->source, type.dtype, type.shape, cold_weights_));
  } else if (std::holds_alternative<kernels::Scratch>(argument)) {
    return absl::InternalError("a candidate cannot use scratch");
  } else {
    const bool word = std::holds_alternative<kernels::StatusWord>(argument);
    return word ? reinterpret_cast<int64_t>(status_.get()) : 0;
  }
  return reinterpret_cast<int64_t>(buffer->memory.get()) + (turn % buffer->copies * buffer->bytes);
}

absl::StatusOr<vm::Region> TestBed::Chain(const kernels::Launch& launch, int kernel,
                                          int64_t length) {
  vm::Region region;
  vm::Command command{.kernel = kernel,
                      .argument_count = static_cast<uint32_t>(launch.arguments.size())};
  std::ranges::transform(launch.grid, command.grid.begin(),
                         [&](const ir::Dim& dim) { return kernels::cuda::At(dim, point_); });
  if (std::ranges::count(command.grid, 0) > 0) return region;
  for (int64_t turn = 0; turn < length; ++turn) {
    command.first_argument = region.arguments.size();
    region.commands.push_back(command);
    for (const kernels::Argument& argument : launch.arguments) {
      HVM_ASSIGN_OR_RETURN(region.arguments.emplace_back().offset, Resolve(argument, turn));
    }
  }
  return region;
}

absl::StatusOr<std::vector<float>> TestBed::Sample(const kernels::Launch& launch, int kernel) {
  HVM_ASSIGN_OR_RETURN(const vm::Region region, Chain(launch, kernel, 1));
  const DType dtype = output_.storage.dtype;
  HVM_ASSIGN_OR_RETURN(const Buffer* output, BufferOf(output_, dtype, output_.shape(), false));
  const int64_t count = kernels::cuda::At(ir::ElementCount(output_.shape()), point_);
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

absl::StatusOr<double> TestBed::TimeChain(const vm::Region& region, int trials) {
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
  return best / static_cast<double>(std::max<size_t>(region.commands.size(), 1));
}

absl::StatusOr<double> TestBed::Time(const kernels::Launch& launch, int kernel, int trials) {
  if (chain_length_ == 0) {
    HVM_ASSIGN_OR_RETURN(const vm::Region pilot, Chain(launch, kernel, kMinChain));
    HVM_ASSIGN_OR_RETURN(const double microseconds, TimeChain(pilot, 1));
    chain_length_ = std::clamp(static_cast<int64_t>(kChainMicroseconds / (microseconds + 1e-3)),
                               kMinChain, kMaxChain);
    for (const auto& [value, buffer] : buffers_)
      chain_length_ = std::max(chain_length_, buffer.copies);
  }
  HVM_ASSIGN_OR_RETURN(const vm::Region region, Chain(launch, kernel, chain_length_));
  return TimeChain(region, trials);
}

}  // namespace hvm::tune
