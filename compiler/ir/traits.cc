#include "compiler/ir/traits.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace hvm::ir {
namespace {

// The operands of tensor cores. A matmul's right one may lie either way.
constexpr Role kRowFactor = {Access::kCopied, Precision::kNarrow, /*in_rows=*/true};
constexpr Role kRightFactor = {Access::kCopied, Precision::kNarrow};
// Factors that pass through registers.
constexpr Role kFactor = {.precision = Precision::kNarrow};
constexpr Role kRowsInRegisters = {.precision = Precision::kNarrow, .in_rows = true};

constexpr Role kMask = {Access::kRepeated, Precision::kWide, /*in_rows=*/true};
constexpr Role kScores = {.precision = Precision::kWide, .in_rows = true};
constexpr Role kLogits = {Access::kStored, Precision::kWide};
constexpr Role kLarge = {.precision = Precision::kWide};
constexpr Role kRows = {.in_rows = true};
constexpr Role kReread = {.access = Access::kRepeated, .in_rows = true};
constexpr Role kTable = {.is_table = true};
constexpr Role kState = {.access = Access::kStored, .is_state = true};
constexpr Role kWhole = {.access = Access::kStored};
constexpr Role kPlain = {};

// A node that takes no neighbours into its group.
Traits Alone(Anchor anchor, Effect effect = Effect::kNone) {
  return {.anchor = anchor, .roles = {kWhole}, .effect = effect, .takes_epilogue = false};
}

std::map<std::string_view, Traits> TraitsByName() {
  using enum Range;
  return {
      {"matmul",
       {.anchor = Anchor::kMatmul,
        .roles = {kRowFactor, kRightFactor},
        .range = kRescaled,
        .writes_rows = true,
        .channels = Channels{.weight = -1, .result = -1}}},
      {"byte_matmul",
       {.anchor = Anchor::kMatmul, .roles = {kRowFactor, kRightFactor}, .writes_rows = true}},
      {"gathered_matmul",
       {.anchor = Anchor::kMatmul,
        .roles = {kRowFactor, kRightFactor, kWhole},
        .range = kRescaled,
        .writes_rows = true}},
      {"route",
       {Anchor::kRoute, {{Access::kStored, Precision::kWide, /*in_rows=*/true}}, kUnbounded}},
      {"conv",
       {.roles = {kFactor}, .range = kRescaled, .channels = Channels{.weight = 0, .result = 1}}},
      {"direct_conv",
       {.anchor = Anchor::kConvolution,
        .roles = {kRowFactor, kRightFactor},
        .range = kRescaled,
        .writes_rows = true}},
      {"conv_transpose", {.roles = {kFactor}, .range = kRescaled}},
      {"attention", {Anchor::kAttention, {kRowFactor, kRowFactor, kRowFactor, kMask}, kRescaled}},
      {"paged_attention",
       {Anchor::kPagedAttention,
        {kRowsInRegisters, kRowsInRegisters, kRowsInRegisters, kState, kPlain},
        kRescaled,
        Effect::kWritesState}},
      {"sample",
       {Anchor::kSample,
        {kLogits, kWhole, kWhole, kWhole, kState, kWhole},
        kUnbounded,
        Effect::kWritesState}},
      {"recurrence", {Anchor::kRecurrence, {kRowsInRegisters, kRightFactor, kPlain}, kRescaled}},
      {"short_conv",
       {Anchor::kShortConv,
        {kState, {Access::kRepeated, Precision::kNarrow, /*in_rows=*/true}, kReread, kPlain},
        kRescaled,
        Effect::kWritesState}},
      {"gated_scan",
       {Anchor::kGatedScan,
        {kState, kRowFactor, kRowFactor, kRowFactor, kLarge, kLarge, kPlain},
        kRescaled,
        Effect::kWritesState}},
      {"softmax", {Anchor::kSoftmax, {kScores}, kRescaled}},
      {"log_softmax", {Anchor::kLogSoftmax, {kScores}, kRescaled}},
      {"normalize", {Anchor::kNormalize, {kRows}, kRescaled}},
      {"group_normalize", {Anchor::kGroupNormalize, {kReread}, kRescaled}},
      {"reduce", {Anchor::kReduce, {kLarge}, kUnbounded}},
      {"arg_sort", Alone(Anchor::kArgSort)},
      {"last_update", Alone(Anchor::kLastUpdate)},

      {"read", Alone(Anchor::kRead, Effect::kControl)},
      {"if", Alone(Anchor::kIf, Effect::kControl)},
      {"loop", Alone(Anchor::kLoop, Effect::kControl)},
      {"copy", {.effect = Effect::kStores}},
      {"draw", {.effect = Effect::kStores}},

      {"accumulate", {.roles = {kLarge}, .range = kUnbounded}},
      {"block_totals", {.roles = {kLarge}, .range = kUnbounded}},
      {"whole_sums", {.roles = {kLarge}}},
      {"exp", {.roles = {kLarge}, .range = kUnbounded}},
      {"pow", {.range = kUnbounded}},
      {"add", {.commutes = true}},
      {"mul", {.commutes = true}},
      {"gather", {.roles = {kTable, kPlain}}},
      {"reshape", {.motion = Motion::kReshape}},
      {"im2col", {.motion = Motion::kPaddedView}},
  };
}

}  // namespace

const Traits& TraitsOf(const Node& node) {
  static const std::map<std::string_view, Traits> kByName = TraitsByName();
  // Nothing says how often a user's kernel reads each element.
  static const Traits kCustom = {Anchor::kCustom, {{.access = Access::kRepeated}}};
  static const Traits kDefined;
  static const Traits kUndefined = Alone(Anchor::kUnknown);
  if (node.attributes.contains(kCustomSource)) return kCustom;
  if (const auto row = kByName.find(node.op); row != kByName.end()) return row->second;
  return node.compute ? kDefined : kUndefined;
}

const Role& RoleOf(const Node& node, size_t operand) {
  const std::vector<Role>& roles = TraitsOf(node).roles;
  return roles[std::min(operand, roles.size() - 1)];
}

}  // namespace hvm::ir
