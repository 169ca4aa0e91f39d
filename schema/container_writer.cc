#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include <cstdio>
#include <map>
#include <random>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schema/base/descriptor.h"
#include "schema/base/replacement.h"
#include "schema/base/status.h"
#include "schema/container.h"
#include "schema/header.h"
#include "schema/manifest_codec.h"

namespace hvm::schema {
namespace {

constexpr int kZstdLevel = 9;

absl::StatusOr<std::vector<std::byte>> Compress(std::span<const std::byte> bytes) {
  std::vector<std::byte> compressed(ZSTD_compressBound(bytes.size()));
  const size_t size =
      ZSTD_compress(compressed.data(), compressed.size(), bytes.data(), bytes.size(), kZstdLevel);
  if (ZSTD_isError(size) != 0) {
    return absl::InternalError(absl::StrCat("zstd failed: ", ZSTD_getErrorName(size)));
  }
  compressed.resize(size);
  return compressed;
}

}  // namespace

// The bytes go to a temporary file beside the destination, which a rename then replaces at once.
// Where the file system allows, it has no name until it is whole, so a killed process leaves
// nothing.
class ContainerWriter::File {
 public:
  explicit File(std::string path) : path_(std::move(path)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
  }

  absl::Status Open() {
    struct stat existing = {};
    if (stat(path_.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
      return Failure(S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file");
    }
    const std::string folder = path_.substr(0, path_.rfind('/') + 1) + ".";
    descriptor_ = CreateReplacement(folder, O_TMPFILE, path_);
    if (descriptor_.valid() && access(DescriptorPath().c_str(), F_OK) == 0) return absl::OkStatus();

    std::string name = TemporaryName();
    descriptor_ = CreateReplacement(name, O_CREAT | O_EXCL, path_);
    if (!descriptor_.valid()) return Failure(ErrnoText());
    temporary_path_ = std::move(name);
    return absl::OkStatus();
  }

  absl::StatusOr<SegmentId> Add(std::span<const std::byte> bytes, Compression compression) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    const Identity identity = {hash.low64, hash.high64, bytes.size(), compression};
    if (const auto known = ids_.find(identity); known != ids_.end()) return known->second;

    std::vector<std::byte> compressed;
    std::span<const std::byte> stored = bytes;
    if (compression == Compression::kZstd) {
      HVM_ASSIGN_OR_RETURN(compressed, Compress(bytes));
      stored = compressed;
    }
    HVM_ASSIGN_OR_RETURN(const uint64_t offset,
                         Append(stored, compression == Compression::kNone ? kWeightAlignment : 1));
    segments_.push_back({.offset = offset,
                         .stored_bytes = stored.size(),
                         .bytes = bytes.size(),
                         .checksum = XXH3_64bits(stored.data(), stored.size()),
                         .compression = compression});
    return ids_[identity] = static_cast<SegmentId>(segments_.size() - 1);
  }

  absl::Status Finish(const Manifest& manifest) {
    const std::vector<std::byte> encoded = EncodeManifest(manifest, segments_);
    Header header = {.manifest_bytes = encoded.size(),
                     .manifest_checksum = XXH3_64bits(encoded.data(), encoded.size())};
    HVM_ASSIGN_OR_RETURN(header.manifest_offset, Append(encoded, kManifestAlignment));
    header.checksum = XXH3_64bits(&header, offsetof(Header, checksum));
    if (!descriptor_.WriteAt(0, std::as_bytes(std::span(&header, 1))) || !GiveName() ||
        close(descriptor_.Release()) != 0 || rename(temporary_path_.c_str(), path_.c_str()) != 0) {
      return Failure(ErrnoText());
    }
    temporary_path_.clear();
    return absl::OkStatus();
  }

 private:
  // A 128-bit hash, the size and the way of storing.
  using Identity = std::tuple<uint64_t, uint64_t, size_t, Compression>;

  std::string DescriptorPath() const { return absl::StrCat("/proc/self/fd/", descriptor_.get()); }

  std::string TemporaryName() const {
    return absl::StrCat(path_, ".", absl::Hex(std::random_device()()), ".partial");
  }

  // Returns false with errno set.
  bool GiveName() {
    if (!temporary_path_.empty()) return true;
    std::string name = TemporaryName();
    const std::string self = DescriptorPath();
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return false;
    temporary_path_ = std::move(name);
    return true;
  }

  // Returns where the bytes went. The gap before them reads as zeros.
  absl::StatusOr<uint64_t> Append(std::span<const std::byte> bytes, uint64_t alignment) {
    const uint64_t offset = (end_ + alignment - 1) / alignment * alignment;
    if (!descriptor_.WriteAt(static_cast<off_t>(offset), bytes)) return Failure(ErrnoText());
    end_ = offset + bytes.size();
    return offset;
  }

  absl::Status Failure(const std::string& reason) const {
    return absl::PermissionDeniedError(absl::StrCat("cannot write ", path_, ": ", reason));
  }

  std::string path_;
  std::string temporary_path_;  // Empty when there is nothing to remove.
  Descriptor descriptor_;
  uint64_t end_ = sizeof(Header);
  std::vector<Segment> segments_;
  std::map<Identity, SegmentId> ids_;
};

absl::StatusOr<ContainerWriter> ContainerWriter::Create(const std::string& path) {
  auto file = std::make_unique<File>(path);
  HVM_RETURN_IF_ERROR(file->Open());
  return ContainerWriter(std::move(file));
}

ContainerWriter::ContainerWriter(std::unique_ptr<File> file) : file_(std::move(file)) {}
ContainerWriter::ContainerWriter(ContainerWriter&&) noexcept = default;
ContainerWriter& ContainerWriter::operator=(ContainerWriter&&) noexcept = default;
ContainerWriter::~ContainerWriter() = default;

absl::StatusOr<SegmentId> ContainerWriter::AddCompressed(std::string_view bytes) {
  if (bytes.size() > kMaxExpandedBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the model's code or text has a part of ",
                                                   bytes.size(), " bytes, but the limit is ",
                                                   kMaxExpandedBytes));
  }
  return file_->Add(std::as_bytes(std::span(bytes)), Compression::kZstd);
}

absl::StatusOr<SegmentId> ContainerWriter::AddMapped(std::span<const std::byte> bytes) {
  return file_->Add(bytes, Compression::kNone);
}

absl::Status ContainerWriter::Finish(const Manifest& manifest) && {
  return std::exchange(file_, nullptr)->Finish(manifest);
}

}  // namespace hvm::schema
