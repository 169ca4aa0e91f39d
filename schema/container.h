// Writes and reads .hvm files: a header, segments of bytes, and a manifest that refers to them.
// docs/format.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/program.h"

namespace hvm {
class Descriptor;
}

namespace hvm::schema {

inline constexpr uint32_t kFormatVersion = 1;
// Every uncompressed segment starts at a multiple of this, in the file and on a device.
inline constexpr int64_t kWeightAlignment = 256;

enum class Compression : uint8_t { kNone, kZstd };

struct Segment {
  uint64_t offset = 0;
  uint64_t stored_bytes = 0;
  uint64_t bytes = 0;     // After decompression.
  uint64_t checksum = 0;  // XXH3-64 of the stored bytes.
  Compression compression = Compression::kNone;
};

// Each segment goes to disk as it is added, so a caller need hold only one weight at a time. Adding
// the same bytes again gives the same segment, and the same calls give the same file. Whatever is
// at the path stays as it was unless Finish succeeds.
class ContainerWriter {
 public:
  static absl::StatusOr<ContainerWriter> Create(const std::string& path);
  ContainerWriter(ContainerWriter&&) noexcept;
  ContainerWriter& operator=(ContainerWriter&&) noexcept;
  ~ContainerWriter();

  // For binaries and text.
  absl::StatusOr<SegmentId> AddCompressed(std::string_view bytes);
  // For weights: stored as they are and aligned.
  absl::StatusOr<SegmentId> AddMapped(std::span<const std::byte> bytes);

  absl::Status Finish(const Manifest& manifest) &&;

 private:
  class File;
  explicit ContainerWriter(std::unique_ptr<File> file);

  std::unique_ptr<File> file_;
};

// An open file. It is read and never mapped, since whoever overwrites a file changes its mappings.
// Copies share it, and any number of threads may read at once.
class Container {
 public:
  using Sink = absl::FunctionRef<absl::Status(std::span<const std::byte> piece)>;

  // Checks the header, manifest and segments' places, and each program whose features are known.
  static absl::StatusOr<Container> Open(const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t file_bytes() const { return file_bytes_; }
  const Manifest& manifest() const { return manifest_; }
  const std::vector<Segment>& segments() const { return segments_; }

  // Each of these checks the segment's checksum, once it has read all of it. Read gives its
  // contents, and the others its bytes as they are stored.
  absl::StatusOr<std::string> Read(SegmentId id) const;
  // `to` has the segment's stored size.
  absl::Status ReadStored(SegmentId id, std::span<std::byte> to) const;
  // Gives `sink` one piece after another, in `buffer` or else in one of its own.
  absl::Status Stream(SegmentId id, std::span<std::byte> buffer, Sink sink) const;
  absl::Status Stream(SegmentId id, Sink sink) const;

  // Keeps all but the weights in memory, still compressed, and closes the file.
  absl::Status Detach();

 private:
  Container() = default;
  absl::Status Parse();
  absl::Status CheckExists(SegmentId id) const;
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> to) const;

  std::string path_;
  std::shared_ptr<const Descriptor> file_;  // Null once detached.
  std::map<SegmentId, std::vector<std::byte>> kept_;
  uint64_t file_bytes_ = 0;
  Manifest manifest_;
  std::vector<Segment> segments_;
};

}  // namespace hvm::schema
