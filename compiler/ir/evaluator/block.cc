#include "compiler/ir/evaluator/block.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>

#include "compiler/ir/evaluator/half.h"
#include "compiler/ir/graph.h"

#define HVM_INLINE inline
#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

inline f32 Widen(f16 x) { return F16ToFloat(x.bits); }
inline f32 Widen(bf16 x) { return BF16ToFloat(x.bits); }
inline f16 ToF16(f32 x) { return {FloatToF16(x)}; }
inline bf16 ToBF16(f32 x) { return {FloatToBF16(x)}; }

}  // namespace hvm::kernel

namespace hvm::ir {
namespace {

using kernel::Real;
using kernel::Whole;

// Calls `visit` with a value of the C++ type of `dtype`, which is no narrow float.
template <typename Visit>
Block WithType(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(bool{});
    case DType::kI8: return visit(int8_t{});
    case DType::kI16: return visit(int16_t{});
    case DType::kI32: return visit(int32_t{});
    case DType::kI64: return visit(int64_t{});
    case DType::kU8: return visit(uint8_t{});
    case DType::kU16: return visit(uint16_t{});
    case DType::kU32: return visit(uint32_t{});
    case DType::kU64: return visit(uint64_t{});
    case DType::kF32: return visit(float{});
    case DType::kF64: return visit(double{});
    default: throw GraphError(std::string("there is no arithmetic in ") + Name(dtype));
  }
  // clang-format on
}

template <typename T, typename Function>
Block Map(DType dtype, const Block& a, Function function) {
  Block result(dtype, a.rows(), a.columns());
  std::transform(a.data<T>(), a.data<T>() + a.count(), result.data<decltype(function(T{}))>(),
                 function);
  return result;
}

template <typename T, auto kFunction>
Block Zip(const std::vector<Block>& args) {
  using Result = decltype(kFunction(T{}, T{}));
  const Block& a = args[0];
  Block result(kernel::kSame<Result, bool> ? DType::kBool : a.dtype(), a.rows(), a.columns());
  std::transform(a.data<T>(), a.data<T>() + a.count(), args[1].data<T>(), result.data<Result>(),
                 [](T x, T y) { return kFunction(x, y); });
  return result;
}

template <Real T>
T Power(T base, T exponent) {
  return std::pow(base, exponent);
}

template <Real T>
T Modulo(T a, T b) {
  return std::fmod(a, b);
}

[[noreturn]] void Refuse(Fn fn, DType dtype) {
  throw GraphError(std::string(Name(fn)) + " is not defined on " + Name(dtype));
}

template <Real T>
Block Arithmetic(Fn fn, const std::vector<Block>& args) {
  const Block& a = args[0];
  const auto map = [&](T (*function)(T)) { return Map<T>(a.dtype(), a, function); };
  // clang-format off
  switch (fn) {
    case Fn::kNeg: return map(kernel::Neg<T>);
    case Fn::kAbs: return map(std::fabs);
    case Fn::kFloor: return map(std::floor);
    case Fn::kCeil: return map(std::ceil);
    case Fn::kRint: return map(std::rint);
    case Fn::kSqrt: return map(std::sqrt);
    case Fn::kExp: return map(std::exp);
    case Fn::kExpm1: return map(std::expm1);
    case Fn::kLog: return map(std::log);
    case Fn::kLog1p: return map(std::log1p);
    case Fn::kErf: return map(std::erf);
    case Fn::kNormalCdf: return map([](T x) { return std::erfc(x * T(-0.7071067811865476)) / 2; });
    case Fn::kSigmoid: return map([](T x) { return 1 / (1 + std::exp(-x)); });
    case Fn::kSin: return map(std::sin);
    case Fn::kCos: return map(std::cos);
    case Fn::kTan: return map(std::tan);
    case Fn::kAsin: return map(std::asin);
    case Fn::kAcos: return map(std::acos);
    case Fn::kAtan: return map(std::atan);
    case Fn::kSinh: return map(std::sinh);
    case Fn::kCosh: return map(std::cosh);
    case Fn::kTanh: return map(std::tanh);
    case Fn::kAsinh: return map(std::asinh);
    case Fn::kAcosh: return map(std::acosh);
    case Fn::kAtanh: return map(std::atanh);
    case Fn::kRoundToF16: return Convert(Convert(a, DType::kF16), a.dtype());
    case Fn::kRoundToBF16: return Convert(Convert(a, DType::kBF16), a.dtype());
    case Fn::kRoundToF8E4M3: return Convert(Convert(a, DType::kF8E4M3), a.dtype());
    case Fn::kAdd: return Zip<T, kernel::Add<T>>(args);
    case Fn::kSub: return Zip<T, kernel::Sub<T>>(args);
    case Fn::kMul: return Zip<T, kernel::Mul<T>>(args);
    case Fn::kDiv: return Zip<T, kernel::Div<T>>(args);
    case Fn::kRem: return Zip<T, Modulo<T>>(args);
    case Fn::kPow: return Zip<T, Power<T>>(args);
    default: Refuse(fn, a.dtype());
  }
  // clang-format on
}

template <Whole T>
Block Arithmetic(Fn fn, const std::vector<Block>& args) {
  const Block& a = args[0];
  // clang-format off
  switch (fn) {
    case Fn::kNeg: return Map<T>(a.dtype(), a, kernel::Neg<T>);
    case Fn::kAbs: return Map<T>(a.dtype(), a, kernel::Abs<T>);
    case Fn::kNot: return Map<T>(a.dtype(), a, kernel::Not<T>);
    case Fn::kAdd: return Zip<T, kernel::Add<T>>(args);
    case Fn::kSub: return Zip<T, kernel::Sub<T>>(args);
    case Fn::kMul: return Zip<T, kernel::Mul<T>>(args);
    case Fn::kDiv: return Zip<T, kernel::Div<T>>(args);
    case Fn::kRem: return Zip<T, kernel::Rem<T>>(args);
    case Fn::kPow: return Zip<T, kernel::Pow<T>>(args);
    case Fn::kAnd: return Zip<T, kernel::And<T>>(args);
    case Fn::kOr: return Zip<T, kernel::Or<T>>(args);
    case Fn::kXor: return Zip<T, kernel::Xor<T>>(args);
    case Fn::kShiftLeft: return Zip<T, kernel::ShiftLeft<T>>(args);
    case Fn::kShiftRight: return Zip<T, kernel::ShiftRight<T>>(args);
    default: Refuse(fn, a.dtype());
  }
  // clang-format on
}

template <std::same_as<bool> T>
Block Arithmetic(Fn fn, const std::vector<Block>& args) {
  // clang-format off
  switch (fn) {
    case Fn::kNot: return Map<T>(DType::kBool, args[0], std::logical_not());
    case Fn::kAnd: return Zip<T, kernel::And<T>>(args);
    case Fn::kOr: return Zip<T, kernel::Or<T>>(args);
    case Fn::kXor: return Zip<T, kernel::Xor<T>>(args);
    default: Refuse(fn, DType::kBool);
  }
  // clang-format on
}

template <typename T>
Block Choose(const Block& condition, const Block& a, const Block& b) {
  Block result(a.dtype(), a.rows(), a.columns());
  for (int i = 0; i < a.count(); ++i) {
    result.data<T>()[i] = condition.data<bool>()[i] ? a.data<T>()[i] : b.data<T>()[i];
  }
  return result;
}

void BroadcastTogether(std::vector<Block>& blocks) {
  const int rows = std::ranges::max(blocks, {}, &Block::rows).rows();
  const int columns = std::ranges::max(blocks, {}, &Block::columns).columns();
  for (Block& block : blocks) block = Broadcast(block, rows, columns);
}

// Repeats the `size` bytes at `data` until there are `copies` of them.
void Repeat(std::byte* data, size_t size, size_t copies) {
  for (size_t done = 1; done < copies; done *= 2) {
    std::memcpy(data + done * size, data, std::min(done, copies - done) * size);
  }
}

}  // namespace

Block::Block(DType dtype, int rows, int columns)
    : dtype_(dtype),
      rows_(rows),
      columns_(columns),
      words_(std::make_shared_for_overwrite<uint64_t[]>((count() * ByteSize(dtype) + 7) / 8)) {}

Block::Block(const Expr& number) : Block(IsFloat(number->dtype) ? DType::kF64 : DType::kI64, 1, 1) {
  if (IsFloat(dtype_)) {
    *data<double>() = number->real;
  } else {
    const bool is_index = number->kind == ExprNode::Kind::kIndex;
    *data<int64_t>() = is_index ? number->dim.constant().value() : number->integer;
  }
  *this = Convert(*this, number->dtype);
}

Block Block::OfIndex(int64_t index) {
  Block result(DType::kI64, 1, 1);
  *result.data<int64_t>() = index;
  return result;
}

Block Broadcast(const Block& block, int rows, int columns) {
  if (block.rows() == rows && block.columns() == columns) return block;
  Block result(block.dtype(), rows, columns);
  const size_t given = static_cast<size_t>(block.columns()) * ByteSize(block.dtype());
  const size_t wanted = static_cast<size_t>(columns) * ByteSize(block.dtype());
  for (int row = 0; row < block.rows(); ++row) {
    std::memcpy(result.data() + row * wanted, block.data() + row * given, given);
    Repeat(result.data() + row * wanted, given, columns / block.columns());
  }
  Repeat(result.data(), wanted, rows / block.rows());
  return result;
}

Block Convert(const Block& block, DType dtype) {
  if (block.dtype() == dtype) return block;
  if (IsHalf(block.dtype())) {
    const Block wide(DType::kF32, block.rows(), block.columns());
    WidenHalves(block.dtype(), block.data<uint16_t>(), wide.data<float>(), block.count());
    return Convert(wide, dtype);
  }
  if (block.dtype() == DType::kF8E4M3) {
    return Convert(Map<uint8_t>(DType::kF32, block, F8E4M3ToFloat), dtype);
  }
  if (dtype == DType::kF8E4M3) return Map<float>(dtype, Convert(block, DType::kF32), FloatToF8E4M3);
  if (IsHalf(dtype)) {
    const Block wide = Convert(block, DType::kF32);
    Block narrow(dtype, block.rows(), block.columns());
    NarrowToHalves(dtype, wide.data<float>(), narrow.data<uint16_t>(), block.count());
    return narrow;
  }
  return WithType(block.dtype(), [&]<typename From>(From) {
    return WithType(dtype, [&]<typename To>(To) {
      return Map<From>(dtype, block, [](From x) { return kernel::Cast<To>(x); });
    });
  });
}

Block Apply(Fn fn, std::vector<Block> args) {
  BroadcastTogether(args);
  return WithType(args.back().dtype(), [&]<typename T>(T) {
    // clang-format off
    switch (fn) {
      case Fn::kMin: return Zip<T, kernel::Min<T>>(args);
      case Fn::kMax: return Zip<T, kernel::Max<T>>(args);
      case Fn::kEqual: return Zip<T, kernel::Equal<T>>(args);
      case Fn::kLess: return Zip<T, kernel::Less<T>>(args);
      case Fn::kLessEqual: return Zip<T, kernel::LessEqual<T>>(args);
      case Fn::kSelect: return Choose<T>(args[0], args[1], args[2]);
      default: return Arithmetic<T>(fn, args);
    }
    // clang-format on
  });
}

Block DivideIndices(Atom::Kind kind, const Block& a, const Block& b) {
  std::vector<Block> args = {a, b};
  BroadcastTogether(args);
  return kind == Atom::Kind::kMod ? Zip<int64_t, kernel::FloorMod<int64_t>>(args)
                                  : Zip<int64_t, kernel::FloorDiv<int64_t>>(args);
}

}  // namespace hvm::ir
