// Tensors' element types and elements, as the Open Inference Protocol writes them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "hvm/hvm.h"
#include "tools/server/json.h"

namespace hvm::server {

// As in "FP32".
const char* DatatypeName(hvm_dtype dtype);
hvm_dtype ReadDatatype(const Field& datatype);

// Refuses a size that overflows.
size_t ByteCount(hvm_dtype dtype, std::span<const int64_t> shape);

// The dense elements of `data`, which is either flat or nested as `shape` is. Refuses a value that
// the type cannot hold.
std::string ReadElements(const Field& data, hvm_dtype dtype, std::span<const int64_t> shape);
// A flat list. Values that are not finite are written as Python reads them: NaN, [-]Infinity.
// It stops short once the text is longer than `max_bytes`.
std::string WriteElements(std::string_view bytes, hvm_dtype dtype, size_t max_bytes = SIZE_MAX);

}  // namespace hvm::server
