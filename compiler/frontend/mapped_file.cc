#include "compiler/frontend/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "compiler/ir/graph.h"
#include "schema/base/descriptor.h"

namespace hvm {

ir::Bytes MapFile(const std::string& path) {
  const auto unreadable = [&](const std::string& reason) {
    return ir::GraphError(absl::StrCat("cannot read ", path, ": ", reason));
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0) throw unreadable(ErrnoText());
  if (!S_ISREG(info.st_mode)) throw unreadable("it is not a regular file");
  const size_t size = info.st_size;
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw unreadable(ErrnoText());
  return {{static_cast<const std::byte*>(start), size},
          std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); })};
}

std::string ReadText(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr size_t kMaxTextBytes = size_t{256} << 20;
  const ir::Bytes file = MapFile(path);
  if (file.span.size() > kMaxTextBytes) {
    throw ir::GraphError(absl::StrCat("cannot read ", path, ": it has ", file.span.size(),
                                      " bytes, but the limit for a text file is ", kMaxTextBytes));
  }
  const std::string_view text(reinterpret_cast<const char*>(file.span.data()), file.span.size());
  return std::string(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

}  // namespace hvm
