// The conventions of hvm.h, for the two libraries that implement them. An error that either one
// makes is freed by libhvm.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "hvm/compiler.h"
#include "hvm/hvm.h"

struct hvm_error {
  hvm_error_kind kind;
  const char* message;
  bool is_allocated;  // If so, one block from malloc holds this and the message.
};

namespace hvm::c_abi {

inline constexpr hvm_error kOutOfMemory = {HVM_ERROR_OUT_OF_MEMORY, "out of host memory", false};

inline hvm_error* NewError(hvm_error_kind kind, std::string_view message) {
  void* block = std::calloc(sizeof(hvm_error) + message.size() + 1, 1);
  if (block == nullptr) return const_cast<hvm_error*>(&kOutOfMemory);
  char* text = static_cast<char*>(block) + sizeof(hvm_error);
  message.copy(text, message.size());
  return new (block) hvm_error{kind, text, true};
}

inline hvm_error_kind KindOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return HVM_ERROR_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kDataLoss:
      return HVM_ERROR_FILE;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kUnavailable:
      return HVM_ERROR_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return HVM_ERROR_OUT_OF_MEMORY;
    case absl::StatusCode::kCancelled:
      return HVM_ERROR_CANCELLED;
    default:
      return HVM_ERROR_DEVICE;
  }
}

// Calls `body`, which returns a status, and turns a failure or an exception into an error.
template <typename Body>
hvm_error* Guarded(const Body& body) {
  try {
    const absl::Status status = body();
    if (status.ok()) return nullptr;
    return NewError(KindOf(status.code()), {status.message().data(), status.message().size()});
  } catch (const std::bad_alloc&) {
    return const_cast<hvm_error*>(&kOutOfMemory);
  } catch (const std::exception& exception) {
    return NewError(HVM_ERROR_DEVICE, exception.what());
  } catch (...) {
    return NewError(HVM_ERROR_DEVICE, "an unknown exception was thrown");
  }
}

// `value` is a pointer argument called `name`.
inline absl::Status CheckNotNull(const void* value, const char* name) {
  if (value != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("`", name, "` is NULL"));
}

// The size that a struct was first released with. A caller's may be no smaller.
template <typename Struct>
inline constexpr size_t kReleasedSize = sizeof(Struct);
template <>
inline constexpr size_t kReleasedSize<hvm_compile_options> =
    offsetof(hvm_compile_options, quantize);
template <>
inline constexpr size_t kReleasedSize<hvm_request> = offsetof(hvm_request, answer);
template <>
inline constexpr size_t kReleasedSize<hvm_generator_options> =
    offsetof(hvm_generator_options, chat_template);
template <>
inline constexpr size_t kReleasedSize<hvm_executor_options> =
    offsetof(hvm_executor_options, max_run_bytes);

// Element `index` of a caller's array of size-prefixed structs, or all zeros if `array` is null. A
// caller built against a later header has larger structs, which serve if the new fields are zero.
// The fields that an earlier header lacks are read as zero.
template <typename Struct>
absl::StatusOr<Struct> ReadStruct(const Struct* array, const char* type_name, size_t index = 0) {
  Struct value = {};
  if (array == nullptr) return value;
  const size_t size = array->struct_size;
  const char* bytes = reinterpret_cast<const char*>(array) + index * size;
  const size_t known = std::min(size, sizeof(Struct));
  std::memcpy(&value, bytes, known);
  if (size < kReleasedSize<Struct> || value.struct_size != size) {
    return absl::InvalidArgumentError(
        absl::StrCat("set `struct_size` to sizeof(", type_name, ") in every ", type_name));
  }
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    return absl::UnimplementedError(
        absl::StrCat("an ", type_name, " sets fields that need a later version of hidet-vm"));
  }
  return value;
}

// Fills a caller's size-prefixed struct. Fields from a later header become zero.
template <typename Struct>
absl::Status WriteStruct(Struct value, Struct* destination, const char* type_name) {
  if (destination == nullptr || destination->struct_size < sizeof(Struct)) {
    return absl::InvalidArgumentError(
        absl::StrCat("give an ", type_name, " whose `struct_size` is its sizeof"));
  }
  value.struct_size = destination->struct_size;
  std::memset(destination, 0, value.struct_size);
  *destination = value;
  return absl::OkStatus();
}

}  // namespace hvm::c_abi
