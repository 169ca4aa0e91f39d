#include "tools/cli/tensors/array_files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"
#include "tools/cli/errors.h"
#include "tools/cli/tensors/npy.h"
#include "vm/device/cpu/host_limits.h"

namespace hvm::cli {
namespace {

template <auto kClose>
struct Closer {
  void operator()(auto* handle) const { kClose(handle); }
};
using File = std::unique_ptr<std::FILE, Closer<std::fclose>>;
using Archive = std::unique_ptr<zip_t, Closer<zip_discard>>;
using Member = std::unique_ptr<zip_file_t, Closer<zip_fclose>>;

constexpr size_t kChunkSize = 1 << 16;
constexpr char kZipMagic[] = "PK";

absl::Status Failure(const char* reason) { return absl::InvalidArgumentError(reason); }

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (!file.valid() || !file.ReadToEnd(bytes)) return Failure(std::strerror(errno));
  if (bytes.empty()) return Failure("it is empty");
  return bytes;
}

// Turns the outcome of opening an archive into a value, and releases `error`.
absl::StatusOr<Archive> Opened(zip_source_t* source, int flags, zip_error_t& error) {
  Archive archive(source != nullptr ? zip_open_from_source(source, flags, &error) : nullptr);
  const absl::Status failure = Failure(zip_error_strerror(&error));
  zip_error_fini(&error);
  if (archive) return archive;
  zip_source_free(source);
  return failure;
}

// Decoding and then running need at least one copy more.
uint64_t MostExpandedBytes() {
  uint64_t memory = vm::cpu::HostMemoryBytes();
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit; getrlimit(resource, &limit) == 0) memory = std::min(memory, limit.rlim_cur);
  }
  return memory / 2;
}

uint64_t StatedSize(zip_t* archive, int64_t index) {
  zip_stat_t member;
  return zip_stat_index(archive, index, 0, &member) == 0 ? member.size : 0;
}

absl::Status CheckExpansion(zip_t* archive) {
  uint64_t total = 0;
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    total += std::min(StatedSize(archive, i), UINT64_MAX - total);
  }
  const uint64_t limit = MostExpandedBytes();
  if (total <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("it would expand to ", total, " bytes, but the limit is ", limit,
                   ", which is half of the memory that this process may use"));
}

// The size that the archive states is only a bound: memory grows with the bytes that arrive.
absl::StatusOr<Array> DecodeMember(zip_t* archive, int64_t index) {
  const Member member(zip_fopen_index(archive, index, 0));
  if (!member) return Failure(zip_strerror(archive));
  const uint64_t stated = StatedSize(archive, index);
  std::string bytes;
  char chunk[kChunkSize];
  while (const int64_t count = zip_fread(member.get(), chunk, kChunkSize)) {
    if (count < 0) return Failure(zip_file_strerror(member.get()));
    if (bytes.size() + count > stated) {
      return absl::InvalidArgumentError(
          absl::StrCat("it is damaged: it expands past its stated size of ", stated, " bytes"));
    }
    bytes.append(chunk, count);
  }
  return DecodeNpy(std::move(bytes));
}

// Archives that were packed again by a file manager gain folders and macOS's metadata.
bool IsClutter(const char* name) {
  return absl::EndsWith(name, "/") || absl::StartsWith(name, "__MACOSX/");
}

absl::StatusOr<NamedArrays> LoadNpz(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (HasNpyMagic(bytes)) {
    return Failure(
        "it holds one unnamed array; pass an input as NAME=FILE.npy, or name the arrays with "
        "numpy.savez");
  }
  if (!bytes.starts_with(kZipMagic)) {
    return Failure("it is not in .npz format; write it with numpy.savez");
  }
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  HVM_ASSIGN_OR_RETURN(const Archive archive,
                       InContext("it is truncated or damaged", Opened(source, ZIP_RDONLY, error)));
  HVM_RETURN_IF_ERROR(CheckExpansion(archive.get()));
  NamedArrays arrays;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* member = zip_get_name(archive.get(), i, 0);
    if (member == nullptr) return Failure(zip_strerror(archive.get()));
    if (IsClutter(member)) continue;
    HVM_ASSIGN_OR_RETURN(Array array, InContext(absl::StrCat("member '", member, "'"),
                                                DecodeMember(archive.get(), i)));
    arrays.push_back({std::string(absl::StripSuffix(member, ".npy")), std::move(array)});
  }
  return arrays;
}

absl::StatusOr<Array> LoadNpy(const std::string& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path);
  HVM_RETURN_IF_ERROR(bytes.status());
  if (bytes->starts_with(kZipMagic)) {
    return Failure("it is an archive, whose arrays have their own names; pass it without NAME=");
  }
  return DecodeNpy(*std::move(bytes));
}

// `bytes` must outlive the archive.
absl::Status AddMember(zip_t* archive, const std::string& name, const std::string& bytes) {
  zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  if (source == nullptr) return Failure(zip_strerror(archive));
  const int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE);
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0) {
    return Failure(zip_strerror(archive));
  }
  return absl::OkStatus();
}

absl::Status StoreNpz(const std::string& path, const NamedArrays& arrays) {
  // The rename would replace a device or a pipe rather than write to it.
  if (struct stat existing; stat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    return Failure("it is not a regular file");
  }
  std::vector<std::string> encoded(arrays.size());
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_file_create(path.c_str(), 0, -1, &error);
  HVM_ASSIGN_OR_RETURN(Archive archive, Opened(source, ZIP_CREATE | ZIP_TRUNCATE, error));
  for (size_t i = 0; i < arrays.size(); ++i) {
    encoded[i] = EncodeNpy(arrays[i].array);
    HVM_RETURN_IF_ERROR(AddMember(archive.get(), arrays[i].name + ".npy", encoded[i]));
  }
  // Closing writes a temporary file, renames it and, if all went well, frees the archive.
  if (zip_close(archive.get()) != 0) return Failure(zip_strerror(archive.get()));
  static_cast<void>(archive.release());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Array> ReadNpy(const std::string& path) {
  return InContext("cannot read " + path, LoadNpy(path));
}

absl::StatusOr<NamedArrays> ReadNpz(const std::string& path) {
  return InContext("cannot read " + path, LoadNpz(path));
}

absl::Status WriteNpz(const std::string& path, const NamedArrays& arrays) {
  return InContext("cannot write " + path, StoreNpz(path, arrays));
}

}  // namespace hvm::cli
