// The result is seen as a matrix, its leading axes as rows and the others as columns, and computed
// a tile at a time. Each axis then varies along only one side of a tile, and so does nearly every
// term of an offset: a load costs one addition an element, whatever it permutes, slices or pads.

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "compiler/ir/constant.h"
#include "compiler/ir/evaluator/block.h"
#include "compiler/ir/evaluator/bulk.h"
#include "compiler/ir/graph.h"

namespace hvm::ir {
namespace {

// A tile of f32 fits the first-level cache, and is a few cache lines long on both sides.
constexpr int64_t kTileElements = 4096;
constexpr int64_t kTileColumns = 128;

// A block of indices as a sum of a column, a row, and what is neither.
struct IndexSum {
  Block by_row = Block::OfIndex(0);
  Block by_column = Block::OfIndex(0);
  std::optional<Block> rest;

  void Add(const Block& term) {
    Block* part = &by_row;
    if (term.columns() > 1) part = &by_column;
    if (term.columns() > 1 && term.rows() > 1) {
      if (!rest) rest = Block::OfIndex(0);
      part = &*rest;
    }
    *part = Apply(Fn::kAdd, {*part, term});
  }

  Block Total() const {
    const Block sum = Apply(Fn::kAdd, {by_row, by_column});
    return rest ? Apply(Fn::kAdd, {sum, *rest}) : sum;
  }
};

template <typename T>
std::span<const T> Span(const Block& block) {
  return {block.data<T>(), static_cast<size_t>(block.count())};
}

bool AreAdjacent(std::span<const int64_t> offsets) {
  const auto jump = [](int64_t a, int64_t b) { return b <= a || b - 1 != a; };
  return offsets.size() > 1 && std::ranges::adjacent_find(offsets, jump) == offsets.end();
}

// An offset that is out of range, on the side of a kIf that is not taken, gives zero.
template <int64_t kSize>
Block Gather(DType dtype, std::span<const std::byte> source, const IndexSum& offsets) {
  const int64_t count = std::ssize(source) / kSize;
  const auto rows = Span<int64_t>(offsets.by_row);
  const auto columns = Span<int64_t>(offsets.by_column);
  // An offset that is never used may be any number, so the sums are wider.
  if (offsets.rest || __int128{std::ranges::min(rows)} + std::ranges::min(columns) < 0 ||
      __int128{std::ranges::max(rows)} + std::ranges::max(columns) >= count) {
    const Block total = offsets.Total();
    Block result(dtype, total.rows(), total.columns());
    std::byte* out = result.data();
    std::memset(out, 0, total.count() * kSize);
    for (const int64_t offset : Span<int64_t>(total)) {
      if (offset >= 0 && offset < count) std::memcpy(out, &source[offset * kSize], kSize);
      out += kSize;
    }
    return result;
  }

  Block result(dtype, offsets.by_row.rows(), offsets.by_column.columns());
  const auto copy = [rows, columns, out = result.data(), in = source.data()](size_t r, size_t c,
                                                                             size_t bytes) {
    std::memcpy(out + (r * columns.size() + c) * kSize, in + (rows[r] + columns[c]) * kSize, bytes);
  };
  if (AreAdjacent(columns)) {
    for (size_t r = 0; r < rows.size(); ++r) copy(r, 0, columns.size() * kSize);
  } else if (AreAdjacent(rows)) {
    for (size_t c = 0; c < columns.size(); ++c) {
      for (size_t r = 0; r < rows.size(); ++r) copy(r, c, kSize);
    }
  } else {
    for (size_t r = 0; r < rows.size(); ++r) {
      for (size_t c = 0; c < columns.size(); ++c) copy(r, c, kSize);
    }
  }
  return result;
}

// What each load of a definition reads, and where.
struct Source {
  DType dtype;
  Bytes bytes;
  Dim offset;
};
using Sources = std::map<const ExprNode*, Source>;
using Variables = std::map<const Atom*, Block>;

// Evaluates expressions on one tile, for one value of each enclosing reduction's variable.
class Interpreter {
 public:
  // Only the elements that are `needed` can fail.
  Interpreter(const Sources& sources, Variables variables, Block needed)
      : sources_(sources), variables_(std::move(variables)), needed_(std::move(needed)) {}

  Block Run(const Expr& expr) {
    if (const auto found = results_.find(expr.get()); found != results_.end()) return found->second;
    return results_.emplace(expr.get(), Compute(expr)).first->second;
  }

  // The same values, but where a whole tile is only moved, in the type that they were stored in.
  Block RunOrMove(const Expr& expr) {
    if (expr->kind == ExprNode::Kind::kLoad) return Read(sources_.at(expr.get()));
    if (expr->kind != ExprNode::Kind::kIf) return Run(expr);
    const Block condition = Run(expr->args[0]);
    const int64_t taken = std::ranges::count(Span<bool>(condition), true);
    return taken == 0 || taken == condition.count() ? RunOrMove(expr->args[taken == 0 ? 2 : 1])
                                                    : Run(expr);
  }

 private:
  Block Compute(const Expr& expr) {
    switch (expr->kind) {
      case ExprNode::Kind::kLiteral:
        return Block(expr);
      case ExprNode::Kind::kIndex:
        return Indices(expr->dim).Total();
      case ExprNode::Kind::kLoad:
        return Convert(Read(sources_.at(expr.get())), expr->dtype);
      case ExprNode::Kind::kIf:
        return Branch(*expr);
      case ExprNode::Kind::kReduce:
        return Accumulate(*expr);
      case ExprNode::Kind::kBind:
        return With(expr->dim, CheckedIndex(*expr)).Run(expr->args[1]);
      case ExprNode::Kind::kCall:
        break;
    }
    if (expr->fn == Fn::kCast) return Convert(Run(expr->args[0]), expr->dtype);
    std::vector<Block> args;
    for (const Expr& arg : expr->args) args.push_back(Run(arg));
    return Apply(expr->fn, std::move(args));
  }

  IndexSum Indices(const Dim& dim) const {
    IndexSum sum{.by_row = Block::OfIndex(dim.offset())};
    for (const Dim::Term& term : dim.terms()) {
      Block product = Block::OfIndex(term.coefficient);
      for (const AtomPtr& factor : term.factors) {
        product = Apply(Fn::kMul, {product, Indices(*factor)});
      }
      sum.Add(product);
    }
    return sum;
  }

  Block Indices(const Atom& atom) const {
    if (atom.kind == Atom::Kind::kVariable) return variables_.at(&atom);
    if (atom.kind == Atom::Kind::kSymbol) {
      throw GraphError("a constant cannot depend on the symbol '" + atom.name + "'");
    }
    const Block a = Indices(atom.a).Total();
    const Block b = Indices(atom.b).Total();
    if (atom.kind == Atom::Kind::kMin) return Apply(Fn::kMin, {a, b});
    if (atom.kind == Atom::Kind::kMax) return Apply(Fn::kMax, {a, b});
    return DivideIndices(atom.kind, a, b);
  }

  Block Read(const Source& source) const {
    const IndexSum offsets = Indices(source.offset);
    switch (ByteSize(source.dtype)) {
      case 1:
        return Gather<1>(source.dtype, source.bytes.span, offsets);
      case 2:
        return Gather<2>(source.dtype, source.bytes.span, offsets);
      case 4:
        return Gather<4>(source.dtype, source.bytes.span, offsets);
      default:
        return Gather<8>(source.dtype, source.bytes.span, offsets);
    }
  }

  Block Branch(const ExprNode& node) {
    const Block condition = Run(node.args[0]);
    const int64_t taken = std::ranges::count(Span<bool>(condition), true);
    if (taken == condition.count()) return Run(node.args[1]);
    if (taken == 0) return Run(node.args[2]);
    const auto side = [&](const Block& where, const Expr& value) {
      return Interpreter(sources_, variables_, Apply(Fn::kAnd, {needed_, where})).Run(value);
    };
    return Apply(Fn::kSelect, {condition, side(condition, node.args[1]),
                               side(Apply(Fn::kNot, {condition}), node.args[2])});
  }

  // The extent may depend on the axes, as that of a cumulative sum does.
  Block Accumulate(const ExprNode& node) const {
    const Block extents = Indices(node.dim.atom()->a).Total();
    const auto [shortest, longest] = std::ranges::minmax(Span<int64_t>(extents));
    Block total(Identity(node.fn, node.dtype));
    for (int64_t i = 0; i < longest; ++i) {
      Interpreter step = With(node.dim, Block::OfIndex(i));
      const Block inside = i < shortest ? needed_ : Apply(Fn::kLess, {Block::OfIndex(i), extents});
      if (i >= shortest) step.needed_ = Apply(Fn::kAnd, {needed_, inside});
      const Block next = Apply(node.fn, {total, step.Run(node.args[0])});
      total = i < shortest ? next : Apply(Fn::kSelect, {inside, next, total});
    }
    return total;
  }

  Block CheckedIndex(const ExprNode& node) {
    const Block index = Run(node.args[0]);
    const Block last = Indices(node.dim.atom()->a - 1).Total();
    if (!node.message.empty()) {
      const Block outside = Apply(
          Fn::kOr, {Apply(Fn::kLess, {index, Block::OfIndex(0)}), Apply(Fn::kLess, {last, index})});
      const Block failed = Apply(Fn::kAnd, {outside, needed_});
      if (std::ranges::count(Span<bool>(failed), true) > 0) throw GraphError(node.message);
    }
    return Apply(Fn::kMax, {Apply(Fn::kMin, {index, last}), Block::OfIndex(0)});
  }

  Interpreter With(const Dim& variable, Block value) const {
    Variables variables = variables_;
    variables.insert_or_assign(variable.atom(), std::move(value));
    return {sources_, std::move(variables), needed_};
  }

  const Sources& sources_;
  Variables variables_;
  Block needed_;
  std::map<const ExprNode*, Block> results_;
};

// Sets `axes`, which have these extents, to the positions of the flat indices from `first` on.
void SetAxes(std::span<const Dim> axes, std::span<const int64_t> extents, int64_t first, int rows,
             int columns, Variables& variables) {
  int64_t stride = 1;
  for (int64_t axis = std::ssize(axes) - 1; axis >= 0; stride *= extents[axis--]) {
    if (axes[axis].atom() == nullptr) continue;
    Block values(DType::kI64, rows, columns);
    int64_t value = first / stride % extents[axis];
    int64_t phase = first % stride;
    for (int i = 0; i < values.count(); ++i) {
      values.data<int64_t>()[i] = value;
      if (++phase < stride) continue;
      phase = 0;
      if (++value == extents[axis]) value = 0;
    }
    variables.insert_or_assign(axes[axis].atom(), std::move(values));
  }
}

Sources ReadSources(const Expr& body, const std::vector<ConstantPtr>& operands) {
  Sources sources;
  std::map<const Constant*, Bytes> read;
  ForEachPart(body, [&](const Expr& part) {
    if (part->kind != ExprNode::Kind::kLoad) return;
    const Constant& operand = *operands.at(part->operand);
    if (!read.contains(&operand)) read[&operand] = operand.Read();
    const auto& [dtype, shape] = operand.type();
    sources[part.get()] = {dtype, read[&operand], Flatten(part->position, shape)};
  });
  return sources;
}

Bytes Produce(const TensorType& type, const Compute& compute,
              const std::vector<ConstantPtr>& operands, const Rearrange& rearrange) {
  const std::vector<int64_t> extents = StaticShape(type.shape).value();
  const int64_t count = ElementCount(type.shape).constant().value();
  const int64_t size = ByteSize(type.dtype);
  if (count == 0) return {};
  const Sources sources = ReadSources(compute.body, operands);
  if (const auto view = sources.find(compute.body.get()); view != sources.end() && !rearrange) {
    const auto& [dtype, bytes, offset] = view->second;
    const auto start = (offset - Flatten(compute.axes, type.shape)).constant();
    if (dtype == type.dtype && start == 0 && std::ssize(bytes.span) == count * size) return bytes;
  }

  size_t split = extents.size();
  int64_t width = 1;
  while (split > 0 && width < kTileColumns / 2) width *= extents[--split];
  const int64_t height = count / width;
  const int64_t tile_columns = std::min(width, std::max(kTileColumns, kTileElements / height));
  const int64_t tile_rows = kTileElements / tile_columns;

  const auto result = AllocateLarge(count * size);
  const std::span axes(compute.axes);
  ShareAmongThreads(height, count, [&](int64_t begin, int64_t end) {
    const Block all(Bool(true));
    Variables variables;
    for (int64_t top = begin; top < end; top += tile_rows) {
      const int rows = static_cast<int>(std::min(tile_rows, end - top));
      SetAxes(axes.first(split), std::span(extents).first(split), top, rows, 1, variables);
      for (int64_t left = 0; left < width; left += tile_columns) {
        const int columns = static_cast<int>(std::min(tile_columns, width - left));
        SetAxes(axes.subspan(split), std::span(extents).subspan(split), left, 1, columns,
                variables);
        const Block values = Interpreter(sources, variables, all).RunOrMove(compute.body);
        const Block tile = Broadcast(Convert(values, type.dtype), rows, columns);
        for (int64_t row = 0; row < rows; ++row) {
          std::memcpy(&result[((top + row) * width + left) * size],
                      tile.data() + row * columns * size, columns * size);
        }
      }
    }
  });
  const std::span bytes(result.get(), count * size);
  if (rearrange) rearrange(bytes);
  return {bytes, result};
}

// Reads past a pending transposition, which then need never be carried out.
void SkipPermutations(Compute& compute, std::vector<ConstantPtr>& operands) {
  compute.body =
      Substitute(compute.body, {}, {}, [&](int operand, DType dtype, const Position& at) {
        const std::optional<Permutation>& permutation = operands[operand]->permutation();
        if (!permutation) return Load(operand, dtype, at);
        return Load(operand, dtype,
                    Substitute(permutation->compute.body, permutation->compute.axes, at)->position);
      });
  for (ConstantPtr& operand : operands) {
    if (operand->permutation()) operand = ConstantPtr(operand->permutation()->source);
  }
}

std::optional<Permutation> AsPermutation(const TensorType& type, const Compute& compute,
                                         const std::vector<ConstantPtr>& operands) {
  if (compute.body->kind != ExprNode::Kind::kLoad) return std::nullopt;
  const ConstantPtr& source = operands[compute.body->operand];
  const bool permutes = source->type().dtype == type.dtype &&
                        std::ranges::is_permutation(compute.body->position, compute.axes);
  return permutes ? std::optional(Permutation{compute, source}) : std::nullopt;
}

}  // namespace

ConstantPtr Evaluate(TensorType type, Compute compute, std::vector<ConstantPtr> operands,
                     Rearrange rearrange) {
  SkipPermutations(compute, operands);
  auto permutation = rearrange ? std::nullopt : AsPermutation(type, compute, operands);
  auto produce = [type, compute = std::move(compute), operands = std::move(operands),
                  rearrange = std::move(rearrange)] {
    return Produce(type, compute, operands, rearrange);
  };
  return std::make_shared<const Constant>(std::move(type), std::move(produce),
                                          std::move(permutation));
}

}  // namespace hvm::ir
