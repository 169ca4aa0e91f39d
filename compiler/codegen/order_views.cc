#include "compiler/codegen/order_views.h"
#include "compiler/ops/axes.h"

namespace hvm::codegen {
namespace {

bool HasLongKeys(const fusion::Fused& fused) {
  return ByteSize(fused.root().operands[0]->dtype()) > 4;
}

ir::Shape RowsOf(const ir::Value& value) { return ops::Part(value.shape(), 0, -1); }

}  // namespace

SortView::SortView(const fusion::Fused& fused)
    : fused(fused),
      rows(ir::ElementCount(RowsOf(fused.output()))),
      size(fused.root().operands[0]->dim(-1)),
      count(fused.output().dim(-1)) {}

void SortView::AddRows(ProblemWriter& writer) const {
  writer.AddType("Key", HasLongKeys(fused) ? "u64" : "u32");
  writer.AddConstant("kDescending", fused.root().attribute<int64_t>("descending"));
  writer.AddSize("Rows", rows);
  writer.AddSize("Size", size);
  writer.AddSize("Count", count);
  writer.AddReader("Read", {{rows, size}}, [&](const ir::Position& at) {
    return fused.Operand(0, ops::Join(ir::Unflatten(at[0], RowsOf(fused.output())), {at[1]}));
  });
  writer.AddPointer("order", DType::kI64, Stored{&fused.output()});
}

ir::Dim SortView::RankedBytes() const { return rows * size * (HasLongKeys(fused) ? 16 : 8); }

LastUpdateView::LastUpdateView(const fusion::Fused& fused)
    : fused(fused),
      places(ir::ElementCount(fused.output().shape())),
      updates(ir::ElementCount(fused.root().operands[0]->shape()) * ir::Min(places, 1)) {}

void LastUpdateView::AddUpdates(ProblemWriter& writer) const {
  const ir::Shape& given = fused.root().operands[0]->shape();
  const ir::Shape& result = fused.output().shape();
  const int64_t axis = fused.root().attribute<int64_t>("axis");
  const Domain each = {{ir::ElementCount(given)}};
  writer.AddSize("Places", places);
  writer.AddSize("Updates", updates);
  writer.AddReader("Place", each, [&](const ir::Position& update) {
    ir::Position at = ir::Unflatten(update[0], given);
    return ir::Bind(fused.Operand(0, at), result[axis], "", [&](const ir::Dim& place) {
      at[axis] = place;
      return ir::Index(ir::Flatten(at, result));
    });
  });
  writer.AddReader("Step", each, [&](const ir::Position& update) {
    const ir::Position at = ir::Unflatten(update[0], given);
    const ir::Expr is_astray = ir::Less(fused.Operand(0, at), ir::Index(0));
    return ir::Cast(ir::Select(is_astray, ir::Index(given[axis]), ir::Index(at[axis])),
                    DType::kI32);
  });
  writer.AddPointer("last", DType::kI32, Stored{&fused.output()});
}

}  // namespace hvm::codegen
