#include "compiler/schedule/cpu/problem.h"

#include <algorithm>
#include <bit>

#include "compiler/codegen/method_body.h"

namespace hvm::schedule::cpu {

namespace {

// Fewer lanes than this are not worth having for the sake of an even fit.
constexpr int kMinLanes = 4;

bool Has(const Target& target, const char* feature) {
  return std::ranges::find(target.features, feature) != target.features.end();
}

bool Divides(const ir::Dim& index, const ir::Dim& variable) {
  for (const ir::Dim::Term& term : index.terms()) {
    for (const ir::AtomPtr& factor : term.factors) {
      if (ir::Dim(factor) != variable && ir::Mentions(ir::Dim(factor), variable)) return true;
    }
  }
  return false;
}

bool LanesAgree(const ir::Expr& expr, const ir::Dim& lane, int lanes) {
  const auto varies = [&](const ir::Expr& arg) {
    return arg->kind == ir::ExprNode::Kind::kIndex && ir::Mentions(arg->dim, lane);
  };
  bool agree = true;
  ir::ForEachPart(expr, [&](const ir::Expr& part) {
    const bool tests = part->dtype == DType::kBool && std::ranges::any_of(part->args, varies);
    agree = agree && (!tests || codegen::InAnyLane(*part, lane, lanes));
  });
  return agree;
}

}  // namespace

bool IsAffineIn(const ir::Expr& expr, const ir::Dim& variable) {
  bool affine = true;
  ir::ForEachPart(expr, [&](const ir::Expr& part) {
    affine = affine && !Divides(part->dim, variable);
    for (const ir::Dim& index : part->position) affine = affine && !Divides(index, variable);
  });
  return affine;
}

Registers::Registers(const Target& target)
    : lanes(Has(target, "avx512f") ? 16
            : Has(target, "avx")   ? 8
                                   : 4),
      count(Has(target, "avx512f") || Has(target, "aarch64") ? 32 : 16),
      has_vnni(Has(target, lanes == 16 ? "avx512vnni" : "avxvnni")) {}

Problem::Problem(const fusion::Fused& fused, int lanes)
    : ProblemWriter(fused, codegen::IndexWidth::kWide),
      fused_(fused),
      max_lanes_(std::min(lanes, kMaxLanes)) {}

int Problem::ChooseLanes(const ir::Dim& extent) const {
  const int even = codegen::Lanes(extent, max_lanes_);
  if (even >= kMinLanes) return even;
  const uint64_t most = std::clamp<int64_t>(ir::BoundsOf(extent).max, 1, max_lanes_);
  return static_cast<int>(std::bit_floor(most));
}

std::optional<int> Problem::AffineLanes(const ir::Shape& extents,
                                        const fusion::Reader& read) const {
  // Short vectors beat long gathers, as in a convolution over 24 channels.
  std::optional<int> most;
  for (int lanes = ChooseLanes(extents.back()); lanes >= kMinLanes; lanes /= 2) {
    ir::Shape vectors = extents;
    vectors.back() = ir::CeilDiv(extents.back(), lanes);
    const ir::Dim lane = ir::Dim::Variable("lane", lanes);
    ir::Position at = ir::NewPosition(vectors);
    at.back() = at.back() * lanes + lane;
    const ir::Expr element = read(at);
    if (!IsAffineIn(element, lane)) continue;
    if (LanesAgree(element, lane, lanes)) return lanes;
    most = most.value_or(lanes);
  }
  return most;
}

void Problem::AddRunConstants(const std::string& name, const ir::Dim& extent, int lanes) {
  AddConstant("k" + name + "Lanes", lanes);
  AddConstant("k" + name + "Ragged", !ir::ProveMultiple(extent, lanes));
}

void Problem::AddRunReader(const std::string& name, const ir::Shape& extents,
                           const fusion::Reader& read) {
  const int lanes = AffineLanes(extents, read).value_or(ChooseLanes(extents.back()));
  AddRunConstants(name, extents.back(), lanes);
  AddReader(name, {extents, lanes}, read);
  AddReader(name + "Single", {extents, 1}, read);
}

void Problem::AddRunWriter(const std::string& name, const ir::Shape& extents,
                           const fusion::Writer& write) {
  const auto indices = [&](const ir::Position& at) {
    // One expression that holds the indices of both the loads and the store.
    const fusion::Store store = write(at);
    return ir::Cast(store.value, DType::kF64) + ir::Cast(ir::Index(store.offset), DType::kF64);
  };
  const int plain = ChooseLanes(extents.back());
  const int lanes = fused_.paired() ? plain : AffineLanes(extents, indices).value_or(plain);
  AddRunConstants(name, extents.back(), lanes);
  AddWriter(name, {extents, lanes}, write);
  // Pairs come in whole vectors, so their twin is never called.
  AddWriter(name + "Single", {extents, fused_.paired() ? 2 : 1}, write);
}

Schedule Problem::Finish(const Tasks& tasks) {
  AddConstant("kScratchBytes", tasks.scratch_bytes);
  Schedule schedule;
  Launch launch = ProblemWriter::Finish(
      {.header = "compiler/kernels/cpu/" + tasks.header, .call = tasks.call}, schedule);
  launch.grid = tasks.grid;
  launch.kernel.shared_bytes = tasks.scratch_bytes;
  launch.description = tasks.description;
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cpu
