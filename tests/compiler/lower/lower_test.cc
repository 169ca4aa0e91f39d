// Lowers schedules that are written by hand, and looks at the program.
#include "compiler/lower/lower.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compiler/lower/trace.h"
#include "schema/verifier.h"

namespace hvm::lower {
namespace {

using codegen::Launch;
using codegen::Stored;
using ir::Dim;
using schema::Opcode;

class LowerTest : public testing::Test {
 protected:
  // Adds a step whose one kernel is `source`. Its result is like x.
  ir::Value* Add(const std::string& source, const std::vector<ir::Value*>& operands) {
    const ir::Node* node = graph.AddNode({.op = source, .operands = operands}, {x->type});
    Launch launch{.source = source, .kernel = {.name = source}, .grid = {ir::CeilDiv(n, 4), 1, 1}};
    for (const ir::Value* operand : operands) launch.arguments.emplace_back(Stored{operand});
    launch.arguments.emplace_back(Stored{node->result()});
    steps.push_back({.group = {.root = node,
                               .inputs = {operands.begin(), operands.end()},
                               .outputs = {node->result()}},
                     .schedule = {.variants = {{.launches = {launch}}}}});
    return node->result();
  }

  // Gives the last step a variant, before its others, for n up to `limit`.
  void AddVariant(const std::string& source, int64_t limit) {
    std::vector<codegen::Variant>& variants = steps.back().schedule.variants;
    Launch launch = variants.back().launches.front();
    launch.source = launch.description = source;
    variants.insert(variants.begin(), {n, limit, {launch}});
  }

  const schema::Program& Finish(ir::Value* output) {
    graph.AddOutput("y", output);
    lowered = Lower({{&graph, steps}});
    EXPECT_EQ(schema::Verify(lowered.program), absl::OkStatus());
    return lowered.program;
  }

  int64_t Count(Opcode opcode) const {
    return std::ranges::count(lowered.program.functions[0].code, opcode,
                              &schema::Instruction::opcode);
  }

  ir::Value* Matrix() {
    std::vector<ir::Expr> elements;
    for (int i = 0; i < 6; ++i) elements.push_back(ir::Float(i));
    return graph.AddConstant(ir::MakeConstant({DType::kF32, {2, 3}}, elements), "w");
  }

  Dim n = Dim::Symbol("n", {1, 1000}, 100);
  ir::Graph graph{"main"};
  ir::Value* x = graph.AddInput("x", {DType::kF32, {n, 64}});
  std::vector<Step> steps;
  Lowered lowered;
};

TEST_F(LowerTest, WritesAnOutputStraightToTheCaller) {
  const schema::Program& program = Finish(Add("f", {x}));
  EXPECT_EQ(Count(Opcode::kArena) + Count(Opcode::kCopy), 0);
  const schema::Signature& signature = program.functions[0].signature;
  EXPECT_EQ(TypeString(signature.outputs.at(0)), "f32[n, 64]");
  EXPECT_EQ(signature.symbols, (std::vector<schema::Symbol>{{"n", 1, 1000, 100}}));
}

TEST_F(LowerTest, SharesKernelsArithmeticAndMemoryAlongAChain) {
  ir::Value* y = x;
  for (int i = 0; i < 20; ++i) y = Add("f", {y});
  const schema::Program& program = Finish(y);
  EXPECT_EQ(program.kernels.size(), 1);
  EXPECT_EQ(lowered.sources.size(), 1);
  EXPECT_EQ(Count(Opcode::kFloorDiv), 1);
  EXPECT_EQ(program.launches[0].inputs, std::vector<std::string>{"@in:0"});
  EXPECT_EQ(program.launches[7].inputs, std::vector<std::string>{"@6"});

  const Trace trace = TraceRun(program, {{10, 64}}).value();
  EXPECT_EQ(trace.launches.size(), 20);
  EXPECT_EQ(trace.peak_live_bytes, 2 * 10 * 64 * 4);
  EXPECT_EQ(trace.arena_bytes, trace.peak_live_bytes);
}

TEST_F(LowerTest, KeepsScratchApartFromWhatItsStepReadsAndWrites) {
  ir::Value* y = Add("g", {Add("f", {x})});
  steps.back().schedule.scratch_bytes = {512 * n};
  steps.back().schedule.variants[0].launches[0].arguments.emplace_back(codegen::Scratch{0});
  EXPECT_EQ(TraceRun(Finish(Add("f", {y})), {{3, 64}})->arena_bytes, 3 * (256 + 512 + 256));
}

TEST_F(LowerTest, KeepsWhatIsStillToBeReadApartInTheArena) {
  std::mt19937 random(1);
  const ir::Shape sizes = {256 * n, 4 * n * n, 5000, 12 * (n / 3)};
  std::vector<ir::Value*> values = {x};
  for (int i = 0; i < 40; ++i) {
    values.push_back(Add("f", {values.back(), values[random() % values.size()]}));
    values.back()->type.shape = {sizes[random() % sizes.size()], 1};
  }
  const schema::Program& program = Finish(values.back());
  ASSERT_GT(Count(Opcode::kMax), 0);
  for (const int64_t size : {1, 7, 100, 1000}) {
    const Trace trace = TraceRun(program, {{size, 64}}).value();
    ASSERT_EQ(trace.buffers.size(), 39);
    for (const Trace::Buffer& a : trace.buffers) {
      EXPECT_LE(a.offset + a.bytes, trace.arena_bytes);
      for (const Trace::Buffer& b : trace.buffers) {
        if (a.first >= b.first || a.last < b.first) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST_F(LowerTest, ChoosesAmongTheVariantsThatCanRun) {
  ir::Value* y = Add("never", {x});
  AddVariant("large", 1000);
  AddVariant("small", 8);
  AddVariant("empty", 0);
  const schema::Program& program = Finish(y);
  EXPECT_EQ(program.kernels.size(), 2);
  for (const auto& [size, expected] : {std::pair(1, "small"), {8, "small"}, {9, "large"}}) {
    const Trace trace = TraceRun(program, {{size, 64}}).value();
    ASSERT_EQ(trace.launches.size(), 1);
    EXPECT_EQ(program.launches[trace.launches[0]].schedule, expected);
  }
}

TEST_F(LowerTest, SharesTheArithmeticOfVariantsBetweenSteps) {
  ir::Value* y = x;
  for (int i = 0; i < 3; ++i) {
    y = Add("large", {y});
    AddVariant("medium", 64);
    AddVariant("small", 8);
  }
  Finish(y);
  EXPECT_EQ(Count(Opcode::kLessEqual), 2);
  EXPECT_EQ(Count(Opcode::kFloorDiv), 1);
}

TEST_F(LowerTest, ChecksEachGuardOnce) {
  graph.RequireEqual(n % 2, 0, "n must be even");
  ir::Value* y = Add("f", {Add("f", {x})});
  for (Step& step : steps) {
    step.schedule.guards = {{n, ir::Guard::Relation::kLessEqual, 500, "too large"},
                            {n, ir::Guard::Relation::kLessEqual, 1000, "always holds"}};
  }
  const schema::Program& program = Finish(y);
  EXPECT_EQ(Count(Opcode::kGuardLessEqual), 1);
  EXPECT_TRUE(TraceRun(program, {{500, 64}}).ok());
  EXPECT_EQ(TraceRun(program, {{3, 64}}).status().message(), "n must be even");
  EXPECT_EQ(TraceRun(program, {{502, 64}}).status().message(), "too large");
}

TEST_F(LowerTest, StoresAWeightOnceInItsTypeAndOrder) {
  ir::Value* w = Matrix();
  w->storage = {DType::kF16, {1, 0}};
  const schema::Program& program = Finish(Add("f", {Add("f", {x, w}), w}));
  ASSERT_EQ(program.weights, (std::vector<schema::Weight>{{"w", DType::kF16, {3, 2}}}));
  std::vector<double> stored;
  for (const ir::Expr& element : lowered.weights[0]->Elements()) stored.push_back(element->real);
  EXPECT_EQ(stored, (std::vector<double>{0, 3, 1, 4, 2, 5}));
}

TEST_F(LowerTest, StoresOnlyThePackedFormOfAPackedWeight) {
  ir::Value* w = Matrix();
  ir::Value* y = Add("f", {x, w});
  const ir::ConstantPtr packed = ir::MakeConstant({DType::kI8, {1}}, {ir::Integer(1)});
  steps[0].schedule.variants[0].launches[0].arguments[1] = codegen::Packed{w, "tiles", packed};
  EXPECT_EQ(Finish(y).weights, (std::vector<schema::Weight>{{"w (tiles)", DType::kI8, {1}}}));
}

TEST_F(LowerTest, RefusesASizeThatNoInputGives) {
  graph.AddInput("z", {DType::kF32, {2 * Dim::Symbol("unbound")}});
  EXPECT_THROW(Finish(Add("f", {x})), ir::GraphError);
}

TEST_F(LowerTest, RefusesAnOutputThatTheCallerWouldMisread) {
  ir::Value* y = Add("f", {x});
  y->storage.dtype = DType::kF16;
  EXPECT_THROW(Finish(y), ir::GraphError);
}

}  // namespace
}  // namespace hvm::lower
