// Hand-assembled programs that exercise the VM without the compiler.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "schema/language_model.h"
#include "schema/program.h"

namespace hvm::vm {

// The one weight is {2, 1}, so the affine kernel makes 2x + 1.

// x: f32[rows, columns] -> y = 4x + 3, through the arena, and same = x, by a copy.
schema::Program TwoAffines();
// table: f32[size], indices: i32[count] -> found: f32[count].
schema::Program TableLookup();
// x: f32[n] -> y: 2x + 1 for each element before the first that is not positive.
schema::Program PositivePrefix();
// like: u8[depth, height, width] -> y: i64 of that shape, counting from kFirstNumber.
schema::Program Numbering();
inline constexpr int64_t kFirstNumber = int64_t{1} << 40;
// a: f32[n], b: f32[n], pair: f32[2 * n, 3], with n from 1 to 8 -> nothing.
schema::Program RelatedShapes();
// sizes: u8[0, arena, n] -> y: u8[n], unwritten, with an arena of that many bytes.
schema::Program ArenaAndOutput();
// x: f32[m, 2] -> y: f32[m], the product with the weight, by cuBLASLt.
schema::Program RowsTimesWeight(const schema::GemmAlgorithm& hint, bool through_arena = true);
// x: f32[n], trips: u8[0, trips] -> y = 2x + 1, worked out once in each trip. If x is empty, the
// loop launches nothing.
schema::Program RepeatedAffine();
// A decoder whose next token is its sequence's length.
schema::Program CountingDecoder();
schema::LanguageModel CountingDecoderDescription();

// Where programs run.
struct Platform {
  struct Code {
    std::string binary;
    std::string source;
  };

  std::string target;
  std::string driver;                   // For a GPU.
  std::map<std::string, Code> kernels;  // By name. Empty if the platform is absent.
};

Platform CpuPlatform();
// GPU 0, real or fake. Its kernels see only the first axis of a grid.
Platform GpuPlatform();

// Fills in the programs' segments, and the target of any that has none.
void WriteModel(const std::string& path, const Platform& platform,
                std::vector<schema::Program> programs,
                const std::optional<schema::LanguageModel>& description = {});
// Throws hvm::Error.
hvm::Model OpenModel(const std::string& path, const Platform& platform,
                     const std::string& device = "");
hvm::Model MakeModel(const Platform& platform, const schema::Program& program);

// A dense tensor's elements, from any memory.
template <typename T = float>
std::vector<T> Elements(const hvm::Model& model, const Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t size : tensor.shape) count *= size;
  const Tensors copy = model.Copy({tensor}, HVM_HOST);
  const auto* data = static_cast<const T*>(copy[0].data);
  return {data, data + count};
}

// The kind and the message of the error that `call` throws, as in "1: the model has no input".
template <typename Call>
std::string ErrorOf(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return std::to_string(error.kind()) + ": " + error.what();
  }
  return "no error";
}

// Whether `body` returns, with every expectation met.
bool PassesInForkedChild(const std::function<void()>& body);

// 1, 2, 3 and so on, times `scale`, plus `shift`.
std::vector<float> Ramp(size_t count, float scale = 1, float shift = 0);

}  // namespace hvm::vm
