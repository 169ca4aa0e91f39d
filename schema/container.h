// Writes and reads .hvm files: a header, segments of bytes, and a manifest that refers to them.
// docs/format.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/program.h"

namespace hvm::schema {

inline constexpr uint32_t kFormatVersion = 1;
// Every mapped segment starts at a multiple of this, in the file and on a device.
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
  // For weights: stored as they are and aligned, to be used in place.
  absl::StatusOr<SegmentId> AddMapped(std::span<const std::byte> bytes);

  absl::Status Finish(const Manifest& manifest) &&;

 private:
  class File;
  explicit ContainerWriter(std::unique_ptr<File> file);

  std::unique_ptr<File> file_;
};

// A mapped file. Copies share the mapping, and any number of threads may read at once.
class Container {
 public:
  // Checks the header, manifest and segments' places, and each program whose features are known.
  static absl::StatusOr<Container> Open(const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t file_bytes() const { return file_bytes_; }
  const Manifest& manifest() const { return manifest_; }
  const std::vector<Segment>& segments() const { return segments_; }

  // Each of these checks the segment's checksum. Read gives the contents of any segment. Map gives
  // the bytes as they are stored, valid while the container lives.
  absl::StatusOr<std::string> Read(SegmentId id) const;
  absl::StatusOr<std::span<const std::byte>> Map(SegmentId id) const;

 private:
  Container() = default;
  absl::Status Parse();

  std::string path_;
  std::shared_ptr<const std::byte> mapping_;
  uint64_t file_bytes_ = 0;
  Manifest manifest_;
  std::vector<Segment> segments_;
};

}  // namespace hvm::schema
