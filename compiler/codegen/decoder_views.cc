#include "compiler/codegen/decoder_views.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/ops/sample.h"
#include "schema/step.h"

namespace hvm::codegen {
namespace {

fusion::Reader OperandReader(const fusion::Fused& fused, int index) {
  return [&fused, index](const ir::Position& at) { return fused.Operand(index, at); };
}

void AddOperand(ProblemWriter& writer, const fusion::Fused& fused, const std::string& name,
                int index, int lanes = 1) {
  writer.AddReader(name, {fused.root().operands[index]->shape(), lanes},
                   OperandReader(fused, index));
}

void AddMemory(ProblemWriter& writer, const std::string& name, const ir::Value& value) {
  writer.AddPointer(name, value.storage.dtype, Stored{&value});
}

// "top_p" is read by the method TopP.
std::string ReaderName(const schema::SamplingOption& option) {
  std::string name;
  for (std::string word : std::vector<std::string>(absl::StrSplit(option.name, '_'))) {
    word.front() = absl::ascii_toupper(word.front());
    name += word;
  }
  return name;
}

// The loads in an expression of what the group's norm stores, which lies row after row.
class NormedLoads {
 public:
  explicit NormedLoads(const fusion::Fused& fused)
      : fused_(fused), normed_(*fused.group().offer->outputs.front()) {}

  // The offset of each.
  std::vector<ir::Dim> In(const ir::Expr& expr) const {
    std::vector<ir::Dim> offsets;
    ir::ForEachPart(expr, [&](const ir::Expr& part) {
      if (part->kind == ir::ExprNode::Kind::kLoad && Reads(part->operand)) {
        offsets.push_back(part->position[0]);
      }
    });
    return offsets;
  }

  // Whether each head that `read` gives is made from one row.
  bool OneRowEach(const fusion::Reader& read, const ir::Shape& extents) const {
    const ir::Position at = ir::NewPosition(extents);
    const ir::Expr element = read(at);
    return !In(read({at[0], at[1], 0})).empty() &&
           !ir::Contains(element, ir::ExprNode::Kind::kBind) &&
           std::ranges::all_of(In(element), [&](const ir::Dim& offset) {
             return offset / normed_.dim(-1) == RowOf(read, at);
           });
  }

  HeadNormView::Operand Absorbed(const fusion::Reader& read) const {
    const auto x = [*this, read](const ir::Position& at) {
      return fused_.BeforeOffer(PositionOf(RowOf(read, at) * normed_.dim(-1) + at[2]));
    };
    const auto after = [*this, read](const ir::Position& at) {
      return ir::Substitute(read(at), {}, {}, [&](int buffer, DType dtype, const auto& offset) {
        return Reads(buffer) ? Element(PositionOf(offset[0])) : ir::Load(buffer, dtype, offset);
      });
    };
    return {x, after};
  }

 private:
  bool Reads(int buffer) const { return buffer >= 0 && fused_.buffers()[buffer] == &normed_; }
  ir::Position PositionOf(const ir::Dim& offset) const {
    return ir::Unflatten(offset, normed_.shape());
  }
  ir::Dim RowOf(const fusion::Reader& read, const ir::Position& at) const {
    return In(read({at[0], at[1], 0})).front() / normed_.dim(-1);
  }

  ir::Expr Element(const ir::Position& at) const {
    return ir::Substitute(
        fused_.AfterOffer(at), {}, {}, [&](int buffer, DType dtype, const ir::Position& offset) {
          const ir::Expr load = ir::Load(buffer, dtype, offset);
          return buffer == fusion::kAnchorResult ? fused_.BeforeOffer(at) * load : load;
        });
  }

  const fusion::Fused& fused_;
  const ir::Value& normed_;
};

}  // namespace

PagedAttentionView::PagedAttentionView(const fusion::Fused& fused)
    : fused(fused),
      cache(*fused.root().operands[ops::kPagedCache]),
      has_sinks(fused.root().attributes.contains("sinks")),
      ragged(fused.root().operands.size() - (has_sinks ? 1 : 0) > ops::kPagedStarts),
      tokens(fused.root().result()->dim(0)),
      sequences(ragged ? fused.root().operands[ops::kPagedLengths]->dim(0) : tokens),
      kv_heads(cache.dim(3).offset()),
      head_size(cache.dim(5).offset()),
      group(fused.root().result()->dim(1).offset() / kv_heads),
      q(OperandReader(fused, ops::kPagedQueries)),
      k(OperandReader(fused, ops::kPagedKeys)),
      v(OperandReader(fused, ops::kPagedValues)),
      out([&fused](const ir::Position& at) { return fused.Epilogue(at); }) {}

void PagedAttentionView::AddPages(ProblemWriter& writer) const {
  const ir::Node& root = fused.root();
  writer.AddType("Cached", TypeName(cache.storage.dtype));
  writer.AddConstant("kLayers", cache.dim(1).offset());
  writer.AddConstant("kKvHeads", kv_heads);
  writer.AddConstant("kPageSize", cache.dim(4).offset());
  writer.AddConstant("kHeadSize", head_size);
  writer.AddConstant("kGroup", group);
  writer.AddConstant("kRagged", ragged ? 1 : 0);
  writer.AddConstant("kWindow", root.attribute<int64_t>("window"));
  writer.AddReal("kScale", root.attribute<double>("scale"));
  writer.AddReal("kSoftCap", root.attribute<double>("soft_cap"));
  AddMemory(writer, "cache", cache);
  writer.AddField("layer", root.attribute<int64_t>("layer"));
  writer.AddSize("Tokens", tokens);
  writer.AddSize("Sequences", sequences);
  writer.AddSize("Pages", cache.dim(0));
  writer.AddSize("TableWidth", root.operands[ops::kPagedTable]->dim(1));
  AddOperand(writer, fused, "Slot", ops::kPagedSlots);
  AddOperand(writer, fused, "Page", ops::kPagedTable);
  AddOperand(writer, fused, "Length", ops::kPagedLengths);
  if (ragged) AddOperand(writer, fused, "Start", ops::kPagedStarts);
  if (has_sinks) AddOperand(writer, fused, "Sink", static_cast<int>(root.operands.size()) - 1);
}

ir::Dim PagedAttentionView::Tiles(int64_t rows) const {
  return ragged ? tokens * group / rows + sequences : sequences * ir::CeilDiv(group, rows);
}

std::optional<HeadNormView> HeadNormView::Of(const PagedAttentionView& attention) {
  const fusion::Group* norm = attention.fused.group().offer.get();
  if (norm == nullptr || norm->root->attribute<int64_t>("center") != 0) return std::nullopt;
  const ir::Value& normed = *norm->outputs.front();
  if (normed.dim(-1) != attention.head_size || !std::ranges::is_sorted(normed.storage.order)) {
    return std::nullopt;
  }
  const NormedLoads loads(attention.fused);
  if (!loads.OneRowEach(attention.q, attention.query_extents()) ||
      !loads.OneRowEach(attention.k, attention.key_extents()) ||
      !loads.In(attention.v(ir::NewPosition(attention.key_extents()))).empty() ||
      !loads.In(attention.out(ir::NewPosition(attention.query_extents())).value).empty()) {
    return std::nullopt;
  }
  return HeadNormView{norm->root->attribute<double>("epsilon"), loads.Absorbed(attention.q),
                      loads.Absorbed(attention.k)};
}

SampleView::SampleView(const fusion::Fused& fused)
    : fused(fused),
      sequences(fused.root().result()->dim(0)),
      vocabulary(fused.root().operands[ops::kSampleLogits]->dim(1).offset()) {}

void SampleView::AddSampler(ProblemWriter& writer, int max_lanes) const {
  namespace decoder = schema::decoder;
  const ir::Node& root = fused.root();
  const auto add_column = [&](const std::string& name, int operand, int column) {
    writer.AddReader(name, {{sequences}}, [&](const ir::Position& at) {
      return fused.Operand(operand, {at[0], column});
    });
  };
  const int lanes = Lanes(vocabulary, max_lanes);
  writer.AddConstant("kVocabulary", vocabulary);
  writer.AddConstant("kLanes", lanes);
  writer.AddSize("CountRows", root.operands[ops::kSampleCounts]->dim(0));
  writer.AddSize("Biases", root.operands[ops::kSampleBiasTokens]->dim(0));
  AddMemory(writer, "counts", *root.operands[ops::kSampleCounts]);
  AddMemory(writer, "tokens", *root.results[0]);
  AddMemory(writer, "log_probabilities", *root.results[1]);
  AddOperand(writer, fused, "Logits", ops::kSampleLogits, lanes);
  AddOperand(writer, fused, "Logit", ops::kSampleLogits);
  AddOperand(writer, fused, "Length", ops::kSampleLengths);
  AddOperand(writer, fused, "BiasToken", ops::kSampleBiasTokens);
  AddOperand(writer, fused, "BiasValue", ops::kSampleBiasValues);
  for (const schema::SamplingOption& option : schema::kSamplingOptions) {
    if (option.column == schema::SamplingOption::kOnHost) continue;
    add_column(ReaderName(option), option.is_integer() ? ops::kSampleIntegers : ops::kSampleReals,
               option.column);
  }
  add_column("SeedLow", ops::kSampleIntegers, decoder::kSeedLow);
  add_column("SeedHigh", ops::kSampleIntegers, decoder::kSeedHigh);
  add_column("CountRow", ops::kSampleIntegers, decoder::kCountRow);
  add_column("BiasBegin", ops::kSampleIntegers, decoder::kBiasBegin);
  add_column("BiasEnd", ops::kSampleIntegers, decoder::kBiasEnd);
  const bool has_masks = root.operands.size() > ops::kSampleMasks;
  writer.AddConstant("kHasMasks", has_masks ? 1 : 0);
  if (!has_masks) return;
  writer.AddSize("Masks", root.operands[ops::kSampleMasks]->dim(0));
  AddOperand(writer, fused, "MaskRow", ops::kSampleMaskRows);
  AddOperand(writer, fused, "MaskWord", ops::kSampleMasks);
}

}  // namespace hvm::codegen
