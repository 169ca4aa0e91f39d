#include "tests/fake_cuda/kernels.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "compiler/toolchain/files.h"
#include "compiler/toolchain/host_compiler.h"
#include "compiler/toolchain/kernel_cache.h"
#include "schema/container.h"
#include "schema/cpu_features.h"
#include "tests/fake_cuda/failure.h"

namespace fake_cuda {
namespace {

namespace toolchain = hvm::toolchain;

constexpr const char* kAdapter = R"(
extern "C" void FakeEntry(fake_cuda::Thread* const* running, const long* arguments) {
  hvm::kernel::running = running;
  hvm::kernel::Invoke(hvm::kernel::HVM_ENTRY::HVM_ENTRY, arguments);
}
)";

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  if (!result.ok())
    throw Failure{CUDA_ERROR_INVALID_SOURCE, std::string(result.status().message())};
  return *std::move(result);
}

std::string CompileForHost(const toolchain::Source& source) {
  const std::string twin = Unwrap(toolchain::ReadFile(HVM_FAKE_CUDA_DIR "/intrinsics.cuh"));
  const std::string thread = Unwrap(toolchain::ReadFile(HVM_FAKE_CUDA_DIR "/thread.h"));
  std::vector<toolchain::Header> all = {{"tests/fake_cuda/thread.h", thread.c_str()}};
  for (const toolchain::Header& header : toolchain::KernelHeaders()) {
    const bool replaced = std::string_view(header.path).ends_with("/intrinsics.cuh");
    all.push_back({header.path, replaced ? twin.c_str() : header.text});
  }
  const std::vector<toolchain::Header> headers = toolchain::IncludedBy(source.text, all);

  const auto compiler = Unwrap(toolchain::FindHostCompiler(hvm::schema::HostCpuFeatures()));
  const std::string identity = compiler->identity();
  std::vector<std::string_view> inputs = {identity, source.text};
  for (const toolchain::Header& header : headers) inputs.emplace_back(header.text);
  const std::string key = toolchain::Digest(inputs);

  const toolchain::KernelCache cache(toolchain::KernelCache::DefaultDirectory());
  if (auto cached = cache.Find(key)) return *std::move(cached);
  std::string image = Unwrap(compiler->Link({Unwrap(compiler->Compile(source, headers))}));
  cache.Store(key, image);
  return image;
}

}  // namespace

Entry Kernel::entry() {
  if (object_ == nullptr) {
    const std::string image = CompileForHost({description_.name, source_ + kAdapter});
    object_ = Unwrap(hvm::vm::cpu::SharedObject::Load(image));
  }
  return reinterpret_cast<Entry>(object_->Find("FakeEntry"));
}

Kernel& Kernels::Find(const char* cubin) {
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (Known(cubin) == nullptr && read_symlink(open, closed).extension() == ".hvm")
      Learn(open.path());
  }
  Require(Known(cubin) != nullptr, "no open .hvm file has this kernel and its source",
          CUDA_ERROR_INVALID_IMAGE);
  return *Known(cubin);
}

// A cubin comes without its size, but differs from any other before it ends.
Kernel* Kernels::Known(const char* cubin) {
  for (auto& [bytes, kernel] : by_cubin_) {
    if (std::mismatch(bytes.begin(), bytes.end(), cubin).first == bytes.end()) return &kernel;
  }
  return nullptr;
}

void Kernels::Learn(const std::string& path) {
  const auto file = Unwrap(hvm::schema::Container::Open(path));
  for (const hvm::schema::Program& program : file.manifest().programs) {
    for (const hvm::schema::Kernel& kernel : program.kernels) {
      if (program.target == "cpu" || kernel.source == hvm::schema::kNoSegment) continue;
      for (const hvm::schema::SegmentId image : {kernel.binary, kernel.ptx}) {
        if (image == hvm::schema::kNoSegment) continue;
        by_cubin_.try_emplace(Unwrap(file.Read(image)), kernel, Unwrap(file.Read(kernel.source)));
      }
    }
  }
}

}  // namespace fake_cuda
