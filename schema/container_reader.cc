#include <fcntl.h>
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

constexpr uint64_t kOpeningBytes = 4096;  // The header, or enough of another file to diagnose it.
constexpr uint64_t kPieceBytes = 1 << 20;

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

// `contents` is the opening of the file.
absl::StatusOr<Header> ReadHeader(const std::string& path, std::string_view contents,
                                  uint64_t file_bytes) {
  const std::string_view magic(kMagic.data(), std::min(kMagic.size(), contents.size()));
  if (!contents.starts_with(magic)) {
    return absl::DataLossError(absl::StrCat(path, " is not an .hvm file: ", Diagnose(contents)));
  }
  const auto truncated = [&](const std::string& expected) {
    return absl::DataLossError(absl::StrCat(path, " is truncated: it has ", file_bytes, " of ",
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
  if (file_bytes < end) return truncated(absl::StrCat(end));
  if (file_bytes > end) {
    return Damaged(path, "it has ", file_bytes, " bytes where its header says ", end);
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
      return absl::DataLossError(absl::StrCat(
          "weight '", weight.name, "' needs an uncompressed segment of ", bytes, " bytes"));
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
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!file.valid() || fstat(file.get(), &info) != 0) return unreadable(ErrnoText());
  if (S_ISDIR(info.st_mode)) return unreadable("it is a folder, not an .hvm file");
  if (!S_ISREG(info.st_mode)) return unreadable("it is not a regular file");
  if (info.st_size == 0) return absl::DataLossError(path + " is empty; copy or compile it again");

  Container container;
  container.path_ = path;
  container.file_bytes_ = info.st_size;
  container.file_ = std::make_shared<Descriptor>(std::move(file));
  HVM_RETURN_IF_ERROR(container.Parse());
  return container;
}

absl::Status Container::Parse() {
  std::string opening(std::min(file_bytes_, kOpeningBytes), '\0');
  HVM_RETURN_IF_ERROR(ReadAt(0, std::as_writable_bytes(std::span(opening))));
  HVM_ASSIGN_OR_RETURN(const Header header, ReadHeader(path_, opening, file_bytes_));
  std::vector<std::byte> encoded(header.manifest_bytes);
  HVM_RETURN_IF_ERROR(ReadAt(header.manifest_offset, encoded));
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

absl::Status Container::CheckExists(SegmentId id) const {
  if (id >= 0 && id < std::ssize(segments_) && (file_ != nullptr || kept_.contains(id))) {
    return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat(path_, " has no segment ", id));
}

absl::Status Container::ReadAt(uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = pread(file_->get(), to.data(), to.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0)
      return absl::DataLossError(absl::StrCat("cannot read ", path_, ": ", ErrnoText()));
    if (count == 0) return Damaged(path_, "it became shorter while it was read");
    to = to.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status Container::Stream(SegmentId id, std::span<std::byte> buffer, Sink sink) const {
  HVM_RETURN_IF_ERROR(CheckExists(id));
  const Segment& segment = segments_[id];
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      XXH3_freeState);
  if (hash == nullptr) return absl::ResourceExhaustedError("out of host memory");
  XXH3_64bits_reset(hash.get());
  for (uint64_t done = 0; done < segment.stored_bytes; done += buffer.size()) {
    const std::span piece = buffer.first(std::min(buffer.size(), segment.stored_bytes - done));
    if (file_ == nullptr) {
      std::memcpy(piece.data(), &kept_.at(id)[done], piece.size());
    } else {
      HVM_RETURN_IF_ERROR(ReadAt(segment.offset + done, piece));
    }
    XXH3_64bits_update(hash.get(), piece.data(), piece.size());
    HVM_RETURN_IF_ERROR(sink(piece));
  }
  if (segment.checksum == XXH3_64bits_digest(hash.get())) return absl::OkStatus();
  return Damaged(path_, "the checksum of segment ", id, " is wrong");
}

absl::Status Container::Stream(SegmentId id, Sink sink) const {
  HVM_RETURN_IF_ERROR(CheckExists(id));
  std::vector<std::byte> buffer(std::min(segments_[id].stored_bytes, kPieceBytes));
  return Stream(id, buffer, sink);
}

absl::Status Container::ReadStored(SegmentId id, std::span<std::byte> to) const {
  return Stream(id, to, [](std::span<const std::byte>) { return absl::OkStatus(); });
}

absl::Status Container::Detach() {
  for (SegmentId id = 0; id < std::ssize(segments_); ++id) {
    const Segment& segment = segments_[id];
    if (segment.compression == Compression::kNone &&
        std::ranges::count(manifest_.assets, id, &Asset::data) == 0) {
      continue;
    }
    kept_[id].resize(segment.stored_bytes);
    HVM_RETURN_IF_ERROR(ReadAt(segment.offset, kept_[id]));
  }
  file_ = nullptr;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Container::Read(SegmentId id) const {
  HVM_RETURN_IF_ERROR(CheckExists(id));
  const Segment& segment = segments_[id];
  std::string stored(segment.stored_bytes, '\0');
  HVM_RETURN_IF_ERROR(ReadStored(id, std::as_writable_bytes(std::span(stored))));
  if (segment.compression == Compression::kNone) return stored;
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
