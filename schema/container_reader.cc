#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"
#include "schema/container.h"
#include "schema/header.h"
#include "schema/manifest_codec.h"
#include "schema/verifier.h"

namespace hvm::schema {
namespace {

template <typename... Pieces>
absl::Status Damaged(const std::string& path, const Pieces&... pieces) {
  return absl::DataLossError(
      absl::StrCat(path, " is damaged: ", pieces..., "; copy or compile it again"));
}

// Says what a file that lacks the magic number seems to be.
const char* Diagnose(std::string_view contents) {
  if (contents.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; fetch the file itself with `git lfs pull`";
  }
  if (contents.substr(0, 8).find("HVM") != std::string_view::npos) {
    return "it was changed by a transfer or an editor that took it for text; copy it as binary";
  }
  const size_t start = contents.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (start != std::string_view::npos && contents[start] == '<') {
    return "it looks like an HTML page; download the file itself";
  }
  if (contents.starts_with("\x1f\x8b") || contents.starts_with("PK\x03\x04")) {
    return "it is a compressed archive; unpack it first";
  }
  if (contents.starts_with('\x08')) {
    return "it looks like an ONNX model; compile it with `hidet-vm compile` first";
  }
  return "make one with `hidet-vm compile`";
}

absl::StatusOr<Header> ReadHeader(const std::string& path, std::string_view contents) {
  const std::string_view magic(kMagic.data(), std::min(kMagic.size(), contents.size()));
  if (!contents.starts_with(magic)) {
    return absl::DataLossError(absl::StrCat(path, " is not an .hvm file: ", Diagnose(contents)));
  }
  const auto truncated = [&](const std::string& expected) {
    return absl::DataLossError(absl::StrCat(path, " is truncated: it has ", contents.size(), " of ",
                                            expected, " bytes; copy or compile it again"));
  };
  Header header;
  if (contents.size() < sizeof(header)) return truncated(absl::StrCat("at least ", sizeof(header)));
  std::memcpy(&header, contents.data(), sizeof(header));
  if (header.checksum != XXH3_64bits(&header, offsetof(Header, checksum))) {
    return Damaged(path, "the header's checksum is wrong");
  }
  if (header.version != kFormatVersion) {
    return absl::UnimplementedError(absl::StrCat(
        path, " has format version ", header.version, ", but this hidet-vm reads version ",
        kFormatVersion, "; upgrade hidet-vm or compile the model again"));
  }
  const uint64_t end = header.manifest_offset + header.manifest_bytes;
  if (end < header.manifest_offset || header.manifest_offset % kManifestAlignment != 0) {
    return Damaged(path, "the manifest is misplaced");
  }
  if (contents.size() < end) return truncated(absl::StrCat(end));
  if (contents.size() > end) {
    return Damaged(path, "it has ", contents.size(), " bytes where its header says ", end);
  }
  return header;
}

bool IsWellPlaced(const Segment& segment, uint64_t end) {
  if (segment.offset > end || segment.stored_bytes > end - segment.offset) return false;
  if (segment.compression == Compression::kZstd) return true;
  return segment.compression == Compression::kNone && segment.bytes == segment.stored_bytes &&
         segment.offset % kWeightAlignment == 0;
}

absl::Status CheckReferences(const Program& program, const std::vector<Segment>& segments) {
  const auto exists = [&](SegmentId id) { return id >= 0 && id < std::ssize(segments); };
  for (const Kernel& kernel : program.kernels) {
    const bool has_its_binary = kernel.gemm ? kernel.binary == kNoSegment : exists(kernel.binary);
    const bool has_its_ptx =
        program.ptx_driver != 0 && !kernel.gemm ? exists(kernel.ptx) : kernel.ptx == kNoSegment;
    if (!has_its_binary || !has_its_ptx ||
        (kernel.source != kNoSegment && !exists(kernel.source))) {
      return absl::DataLossError(absl::StrCat("kernel '", kernel.name, "' has no such segment"));
    }
  }
  for (const Weight& weight : program.weights) {
    uint64_t bytes = ByteSize(weight.dtype);
    for (const int64_t size : weight.shape) bytes *= size;
    if (!exists(weight.data) || segments[weight.data].compression != Compression::kNone ||
        segments[weight.data].bytes != bytes) {
      return absl::DataLossError(
          absl::StrCat("weight '", weight.name, "' needs a mapped segment of ", bytes, " bytes"));
    }
  }
  if (program.graph != kNoSegment && !exists(program.graph)) {
    return absl::DataLossError("the graph has no such segment");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Container> Container::Open(const std::string& path) {
  const auto unreadable = [&](const std::string& reason) {
    return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", reason));
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0) return unreadable(ErrnoText());
  if (S_ISDIR(info.st_mode)) return unreadable("it is a folder, not an .hvm file");
  if (!S_ISREG(info.st_mode)) return unreadable("it is not a regular file, so it cannot be mapped");
  if (info.st_size == 0) return absl::DataLossError(path + " is empty; copy or compile it again");

  const size_t bytes = info.st_size;
  void* address = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return unreadable(ErrnoText());
  Container container;
  container.path_ = path;
  container.file_bytes_ = bytes;
  container.mapping_.reset(static_cast<std::byte*>(address),
                           [bytes](std::byte* start) { munmap(start, bytes); });
  HVM_RETURN_IF_ERROR(container.Parse());
  return container;
}

absl::Status Container::Parse() {
  const std::string_view contents(reinterpret_cast<const char*>(mapping_.get()), file_bytes_);
  HVM_ASSIGN_OR_RETURN(const Header header, ReadHeader(path_, contents));
  const std::span encoded(mapping_.get() + header.manifest_offset, header.manifest_bytes);
  if (header.manifest_checksum != XXH3_64bits(encoded.data(), encoded.size())) {
    return Damaged(path_, "the manifest's checksum is wrong");
  }
  absl::StatusOr<DecodedManifest> decoded = DecodeManifest(encoded);
  if (!decoded.ok()) return Damaged(path_, decoded.status().message());
  manifest_ = std::move(decoded->manifest);
  segments_ = std::move(decoded->segments);

  for (size_t i = 0; i < segments_.size(); ++i) {
    if (!IsWellPlaced(segments_[i], header.manifest_offset)) {
      return Damaged(path_, "segment ", i, " is misplaced");
    }
  }
  for (const Asset& asset : manifest_.assets) {
    if (asset.data < 0 || asset.data >= std::ssize(segments_)) {
      return Damaged(path_, "asset '", asset.name, "' has no such segment");
    }
  }
  if (manifest_.programs.empty()) return Damaged(path_, "it holds no program");
  for (const Program& program : manifest_.programs) {
    // No device takes such a program, and the file's others may still run.
    if (!CheckFeaturesAreKnown(program).ok()) continue;
    absl::Status status = Verify(program);
    if (status.ok()) status = CheckReferences(program, segments_);
    if (!status.ok()) {
      return absl::DataLossError(absl::StrCat(path_, " has a malformed ", program.target,
                                              " program: ", status.message(),
                                              "; compile it again with this version of hidet-vm"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<const std::byte>> Container::Map(SegmentId id) const {
  if (id < 0 || id >= std::ssize(segments_)) {
    return absl::NotFoundError(absl::StrCat(path_, " has no segment ", id));
  }
  const Segment& segment = segments_[id];
  const std::span stored(mapping_.get() + segment.offset, segment.stored_bytes);
  if (segment.checksum != XXH3_64bits(stored.data(), stored.size())) {
    return Damaged(path_, "the checksum of segment ", id, " is wrong");
  }
  return stored;
}

absl::StatusOr<std::string> Container::Read(SegmentId id) const {
  HVM_ASSIGN_OR_RETURN(const std::span<const std::byte> stored, Map(id));
  const Segment& segment = segments_[id];
  if (segment.compression == Compression::kNone) {
    return std::string(reinterpret_cast<const char*>(stored.data()), stored.size());
  }
  if (segment.bytes > kMaxExpandedBytes) {
    return Damaged(path_, "segment ", id, " would expand to ", segment.bytes,
                   " bytes, but the limit is ", kMaxExpandedBytes);
  }
  if (ZSTD_getFrameContentSize(stored.data(), stored.size()) == segment.bytes) {
    std::string contents(segment.bytes, '\0');
    const size_t size =
        ZSTD_decompress(contents.data(), contents.size(), stored.data(), stored.size());
    if (size == segment.bytes) return contents;
  }
  return Damaged(path_, "segment ", id, " cannot be decompressed");
}

}  // namespace hvm::schema
