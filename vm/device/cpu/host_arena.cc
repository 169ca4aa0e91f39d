#include "vm/device/cpu/host_arena.h"

#include <sys/mman.h>

#include "schema/base/descriptor.h"
#include "vm/device/cpu/host_limits.h"
#include "vm/errors.h"

namespace hvm::vm::cpu {
namespace {

constexpr int64_t kStep = int64_t{2} << 20;  // A huge page.

class HostArena final : public Arena {
 public:
  HostArena(std::byte* base, int64_t reserved) : base_(base), reserved_(reserved) {}
  ~HostArena() override { munmap(base_, reserved_); }

  std::byte* base() const override { return base_; }

  absl::Status Grow(int64_t bytes) override {
    if (bytes <= usable_) return absl::OkStatus();
    const int64_t wanted = AlignUp(bytes, kStep);
    if (wanted > reserved_ || mprotect(base_, wanted, PROT_READ | PROT_WRITE) != 0) {
      return OutOfMemory("this run needs ", bytes,
                         " bytes of working memory, more than there is; use smaller inputs");
    }
    usable_ = wanted;
    return absl::OkStatus();
  }

  int64_t usable_bytes() const override { return usable_; }

  absl::Status Empty() override {
    if (madvise(base_, usable_, MADV_DONTNEED) != 0 || mprotect(base_, usable_, PROT_NONE) != 0) {
      return absl::InternalError("cannot give back working memory: " + ErrnoText());
    }
    usable_ = 0;
    return absl::OkStatus();
  }

 private:
  std::byte* base_;
  int64_t reserved_;
  int64_t usable_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Arena>> ReserveHostArena() {
  for (int64_t steps = (HostMemoryBytes() + SwapBytes()) / kStep; steps > 0; steps /= 4) {
    void* base = mmap(nullptr, steps * kStep, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) continue;
    madvise(base, steps * kStep, MADV_HUGEPAGE);
    return std::make_unique<HostArena>(static_cast<std::byte*>(base), steps * kStep);
  }
  return OutOfMemory("cannot reserve addresses for working memory: ", ErrnoText());
}

}  // namespace hvm::vm::cpu
