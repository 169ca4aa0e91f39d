// Converts between the values of program.h and the flatbuffer of hvm.fbs.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/container.h"
#include "schema/program.h"

namespace hvm::schema {

struct DecodedManifest {
  Manifest manifest;
  std::vector<Segment> segments;
};

std::vector<std::byte> EncodeManifest(const Manifest& manifest,
                                      const std::vector<Segment>& segments);

// `bytes` must be aligned to 8. Checks the encoding alone: indices and enumerations are left for
// Verify.
absl::StatusOr<DecodedManifest> DecodeManifest(std::span<const std::byte> bytes);

}  // namespace hvm::schema
