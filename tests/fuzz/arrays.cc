// The input is an .npy or an .npz file.
#include <algorithm>
#include <cstring>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"
#include "tools/cli/tensors/array_files.h"
#include "tools/cli/tensors/npy.h"

namespace hvm::fuzz {
namespace {

void Examine(const cli::Array& array) {
  Require(!cli::Summary(array).empty());
  const absl::StatusOr<cli::Array> again = cli::DecodeNpy(cli::EncodeNpy(array));
  Require(again.ok() && again->shape == array.shape && again->bytes == array.bytes);
  if (array.size() > 64) return;
  for (int dtype = 0; dtype < kInterfaceDTypeCount; ++dtype) {
    const absl::StatusOr<cli::Array> converted = cli::Convert(array, static_cast<DType>(dtype));
    if (!converted.ok()) continue;
    Require(IsFloat(array.dtype) || cli::Compare(*converted, array).largest == 0);
  }
}

}  // namespace

bool Read(std::string_view input) {
  const std::string path = WriteScratchFile("arrays", input);
  const absl::StatusOr<cli::Array> array = cli::ReadNpy(path);
  if (array.ok()) Examine(*array);
  const absl::StatusOr<cli::NamedArrays> arrays = cli::ReadNpz(path);
  if (!arrays.ok()) return array.ok();
  for (const cli::NamedArray& named : *arrays) Examine(named.array);
  return true;
}

// Changes the shape in an .npy header of version 1, and mends the header's length.
std::string Mutate(std::string_view input, Mutator& mutator) {
  constexpr size_t kLengthOffset = 8;
  std::string file(input);
  const size_t open = file.find('(', kLengthOffset + 2);
  const size_t close = file.find(')', open);
  if (!cli::HasNpyMagic(file) || close == file.npos || mutator.OneIn(2)) return mutator.Bytes(file);
  const size_t start = std::min(file.find(',', open + mutator.Below(close - open)), close);
  file.insert(start, "," + std::to_string(mutator.Integer(1)));
  uint16_t length = 0;
  std::memcpy(&length, &file[kLengthOffset], sizeof(length));
  length += file.size() - input.size();
  std::memcpy(&file[kLengthOffset], &length, sizeof(length));
  return file;
}

}  // namespace hvm::fuzz
