// Owns a POSIX file descriptor.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <new>
#include <span>
#include <string>
#include <system_error>
#include <utility>

namespace hvm {

class Descriptor {
 public:
  // A negative number, as from a failed open, makes an invalid descriptor.
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(number_);
  }

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

  // Writes all of `bytes`, or returns false with errno set.
  bool WriteAt(off_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(number_, bytes.data(), bytes.size(), offset);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return false;
      bytes = bytes.subspan(written);
      offset += written;
    }
    return true;
  }

  // Appends what is left to read, or returns false with errno set.
  bool ReadToEnd(std::string& bytes) const {
    std::string block(size_t{1} << 16, '\0');
    while (true) {
      const ssize_t count = read(number_, block.data(), block.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return count == 0;
      try {
        bytes.append(block, 0, count);
      } catch (const std::bad_alloc&) {
        errno = ENOMEM;
        return false;
      }
    }
  }

 private:
  int number_;
};

// What errno says, as in "No such file or directory".
inline std::string ErrnoText() { return std::generic_category().message(errno); }

}  // namespace hvm
