#include "compiler/frontend/layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/frontend/layers/attention.h"

namespace hvm::hf {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// How far each pair is slowed: from 0, not at all, to 1, by the whole factor.
using Ramp = std::function<double(int64_t pair, double frequency)>;

Ramp Llama3Ramp(const Json& scaling, double original) {
  const double low = scaling["low_freq_factor"].Real();
  const double high = scaling["high_freq_factor"].Real();
  return [=](int64_t, double frequency) {
    const double turns = original * frequency / kTurn;
    return turns >= high ? 0 : std::min(1.0, (high - turns) / (high - low));
  };
}

Ramp YarnRamp(const Json& scaling, double original, double theta, double head_size) {
  const auto pair_with = [=](double turns) {
    return head_size * std::log(original / (turns * kTurn)) / (2 * std::log(theta));
  };
  double low = pair_with(scaling["beta_fast"].RealOr(32));
  double high = pair_with(scaling["beta_slow"].RealOr(1));
  if (!scaling["truncate"] || scaling["truncate"].Flag()) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, head_size - 1);
  const double width = high == low ? 0.001 : high - low;
  return [=](int64_t pair, double) {
    return std::clamp((static_cast<double>(pair) - low) / width, 0.0, 1.0);
  };
}

double YarnAmplitude(const Json& scaling, double factor) {
  const auto growth = [=](double rate) {
    return factor <= 1 ? 1 : 1 + (0.1 * rate * std::log(factor));
  };
  const double above = scaling["mscale"].RealOr(0);
  const double below = scaling["mscale_all_dim"].RealOr(0);
  return scaling["attention_factor"].RealOr(above != 0 && below != 0 ? growth(above) / growth(below)
                                                                     : growth(1));
}

struct Rope {
  std::vector<float> frequencies;  // In radians a position, for each pair of features.
  double amplitude = 1;
};

double OriginalContext(const Json& config, const Json& scaling) {
  const Json original = config["original_max_position_embeddings"]
                            .Or(scaling["original_max_position_embeddings"])
                            .Or(config["max_position_embeddings"]);
  if (original.Real() <= 1) original.Fail("not a number of positions");
  return original.Real();
}

Json RopeType(const Json& scaling) { return scaling["rope_type"].Or(scaling["type"]); }

bool IsLongRope(const Json& scaling) {
  return RopeType(scaling) && RopeType(scaling).Text() == "longrope";
}

std::vector<double> Factors(const Json& list) {
  std::vector<double> factors;
  for (const Json& factor : list.Items()) factors.push_back(factor.Positive());
  return factors;
}

int64_t RotatedFeatures(const Json& config, const Json& scaling, bool may_be_partial) {
  const Json share = scaling["partial_rotary_factor"].Or(config["partial_rotary_factor"]);
  if (share.RealOr(1) != 1 && !may_be_partial) share.Refuse();
  const double features = static_cast<double>(Heads::FromConfig(config).size) * share.RealOr(1);
  if (share.RealOr(1) > 1 || features < 2 || static_cast<int64_t>(features) % 2 != 0)
    share.Fail("which is no even number of a head's features");
  return static_cast<int64_t>(features);
}

// `scaling` may be null. Its rope_theta overrides `base`.
Rope ReadRope(const Json& config, const Json& scaling, const Json& base, bool may_be_partial) {
  const int64_t features = RotatedFeatures(config, scaling, may_be_partial);
  const double theta = scaling["rope_theta"].Or(base).Real();
  const double longest = config["max_position_embeddings"].Real();
  const double original = OriginalContext(config, scaling);
  const Json type = RopeType(scaling);
  const std::string kind = type ? type.Text() : "default";

  Rope rope;
  double factor = 1;
  std::vector<double> stretches(features / 2, 1);
  Ramp ramp = [](int64_t, double) { return 1.0; };
  if (kind == "linear" || kind == "llama3") {
    factor = scaling["factor"].Real();
    if (kind == "llama3") ramp = Llama3Ramp(scaling, original);
  } else if (kind == "yarn") {
    factor = scaling["factor"].RealOr(longest / original);
    ramp = YarnRamp(scaling, original, theta, static_cast<double>(features));
    rope.amplitude = YarnAmplitude(scaling, factor);
  } else if (kind == "longrope") {
    stretches = Factors(scaling["short_factor"]);
    if (std::ssize(stretches) != features / 2)
      scaling["short_factor"].Fail("not one for each pair of rotated features");
    const double growth = std::max(1.0, scaling["factor"].RealOr(longest / original));
    rope.amplitude =
        scaling["attention_factor"].RealOr(std::sqrt(1 + (std::log(growth) / std::log(original))));
  } else if (kind != "default") {
    type.Refuse();
  }
  if (theta <= 0 || factor <= 0) scaling.Fail("but the base and the factor must be positive");
  for (int64_t pair = 0; pair < features / 2; ++pair) {
    const double frequency =
        std::pow(theta, -2 * static_cast<double>(pair) / static_cast<double>(features)) /
        stretches[pair];
    rope.frequencies.push_back(
        static_cast<float>(std::lerp(frequency, frequency / factor, ramp(pair, frequency))));
  }
  return rope;
}

// The pairs are those of the whole head, but only the first of them turn.
Rope ProportionalRope(const Json& config, const Json& scaling) {
  const int64_t pairs = Heads::FromConfig(config).size / 2;
  const Json share = scaling["partial_rotary_factor"];
  if (share.RealOr(1) < 0 || share.RealOr(1) > 1) share.Fail("not from 0 to 1");
  const double theta = scaling["rope_theta"].Positive();
  const double factor = scaling["factor"] ? scaling["factor"].Positive() : 1;
  Rope rope = {std::vector<float>(pairs)};
  for (int64_t pair = 0; pair < static_cast<int64_t>(share.RealOr(1) * static_cast<double>(pairs));
       ++pair) {
    rope.frequencies[pair] = static_cast<float>(
        std::pow(theta, -static_cast<double>(pair) / static_cast<double>(pairs)) / factor);
  }
  return rope;
}

ir::Value* AnglesOf(const Rope& rope, ir::Value* positions) {
  ir::Graph& graph = *positions->graph;
  const int64_t half = std::ssize(rope.frequencies);
  std::vector<ir::Expr> elements;
  for (const float frequency : rope.frequencies) elements.push_back(ir::Float(frequency));
  ir::Value* table = graph.AddElements({DType::kF32, {half}}, elements);
  return graph.Define(
      "rope_angles", {positions, table}, {DType::kF32, {positions->dim(0), 2, 2 * half}},
      [&](const auto& in, const ir::Position& at) {
        const ir::Expr angle = ir::Cast(in[0]({at[0]}), DType::kF32) * in[1]({at[2] % half});
        const ir::Expr sine = ir::Call(ir::Fn::kSin, {angle});
        const ir::Expr signed_sine = ir::Select(ir::InRange(at[2], half), -sine, sine);
        return ir::Select(ir::InRange(at[1], 1), ir::Call(ir::Fn::kCos, {angle}), signed_sine) *
               ir::Float(rope.amplitude);
      });
}

}  // namespace

Json RopeParameters(const Json& config) {
  return config[config["rope_scaling"].is_set() ? "rope_scaling" : "rope_parameters"];
}

ir::Value* RopeAngles(const Json& config, ir::Value* positions, bool partial) {
  const Json parameters = RopeParameters(config);
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (parameters[layer_type]) parameters.Fail("but this family has one RoPE for all layers");
  }
  return AnglesOf(ReadRope(config, parameters, config["rope_theta"], partial), positions);
}

ir::Value* RopeAnglesOf(const Json& config, const Json& parameters, ir::Value* positions) {
  const Json type = RopeType(parameters);
  if (IsLongRope(parameters)) type.Refuse();
  return AnglesOf(type && type.Text() == "proportional"
                      ? ProportionalRope(config, parameters)
                      : ReadRope(config, parameters, parameters["rope_theta"], false),
                  positions);
}

RopePair RopeAnglesByLayerType(const Json& config, const Json& local_base, ir::Value* positions) {
  const Json by_type = config["rope_parameters"];
  by_type.RefuseOthers({"full_attention", "sliding_attention"});
  const auto angles = [&](const Json& parameters, const Json& base) {
    if (IsLongRope(parameters)) RopeType(parameters).Refuse();
    return AnglesOf(ReadRope(config, parameters, base, false), positions);
  };
  return {
      angles(config["rope_scaling"].WithDefaults(by_type["full_attention"]), config["rope_theta"]),
      angles(by_type["sliding_attention"], local_base)};
}

int64_t RopeContext(const Json& config) {
  const Json parameters = RopeParameters(config);
  const int64_t longest = config["max_position_embeddings"].Size();
  if (!IsLongRope(parameters) ||
      Factors(parameters["short_factor"]) == Factors(parameters["long_factor"])) {
    return longest;
  }
  return static_cast<int64_t>(
      std::min(static_cast<double>(longest), OriginalContext(config, parameters)));
}

ir::Value* Rotate(ir::Value* x, ir::Value* angles) {
  const ir::Dim size = angles->dim(2);
  return x->graph->Define(
      "rotate", {x, angles}, x->type, [&](const auto& in, const ir::Position& at) {
        const ir::Dim feature = size == x->dim(2) ? at[2] : at[2] % size;
        const ir::Expr partner = in[0]({at[0], at[1], (feature + size / 2) % size});
        const ir::Expr rotated =
            in[0](at) * in[1]({at[0], 0, feature}) + partner * in[1]({at[0], 1, feature});
        return size == x->dim(2) ? rotated
                                 : ir::Select(ir::InRange(at[2], size), rotated, in[0](at));
      });
}

}  // namespace hvm::hf
