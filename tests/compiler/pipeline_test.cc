#include <filesystem>
#include <set>

#include "compiler/ops/anchors.h"
#include "compiler/ops/elementwise.h"
#include "compiler/toolchain/targets.h"
#include "hvm/compiler.h"
#include "schema/container.h"
#include "tests/compiler/compiled.h"

namespace hvm {
namespace {

class PipelineTest : public CompiledGraphTest {
 protected:
  PipelineTest() {
    std::vector<ir::Expr> elements;
    for (int i = 0; i < 6; ++i) elements.push_back(ir::Float(i - 2));
    ir::Value* w = graph.AddConstant(ir::MakeConstant({DType::kF32, {2, 3}}, elements), "w");
    graph.AddOutput("y", ops::Relu(ops::Matmul(x, w)));
  }

  std::string Bytes() {
    EXPECT_EQ(Compile(module, path, options), absl::OkStatus());
    return toolchain::ReadFile(path).value();
  }

  ir::Dim rows = ir::Dim::Symbol("rows", {1, 8});
  ir::Value* x = graph.AddInput("x", {DType::kF32, {rows, 2}});
};

TEST_F(PipelineTest, ChecksDimensionsThatAreExpressions) {
  graph.AddInput("unused", {DType::kF32, {2 * rows + 1}});
  std::vector<float> data = {1, 2, 3, 4, 5};
  const auto inputs = [&](int64_t size) {
    return std::vector<Tensor>{{"x", HVM_F32, {2, 2}, data.data()},
                               {"unused", HVM_F32, {size}, data.data()}};
  };
  EXPECT_TRUE(Mentions(ErrorOf(inputs(4)), "unused"));
  EXPECT_EQ(Floats(Run(inputs(5))[0]), (std::vector<float>{0, 3, 6, 0, 5, 12}));
}

TEST_F(PipelineTest, GivesTheSameBytesWhateverIsInTheCache) {
  graph.AddOutput("z", ops::Exp(x));
  const std::string cold = Bytes();
  EXPECT_TRUE(Bytes() == cold);
  for (const auto& entry : std::filesystem::directory_iterator(options.cache_directory)) {
    std::filesystem::resize_file(entry, entry.file_size() / 2);
  }
  EXPECT_TRUE(Bytes() == cold);
}

TEST_F(PipelineTest, PutsSeveralTargetsInOneFile) {
  const absl::Status gpu = toolchain::FindToolchain({.name = "sm_80", .sm = 80}).status();
  if (!gpu.ok()) GTEST_SKIP() << gpu;
  options.targets = "sm_80,cpu";
  std::set<std::string> stages;
  options.progress = [&](const std::string& stage, size_t done, size_t total) {
    if (done == total) stages.insert(stage);
  };
  const std::string cold = Bytes();
  EXPECT_TRUE(stages.contains("compiling sm_80 kernels") &&
              stages.contains("compiling cpu kernels"));
  options.cache_directory = "";
  EXPECT_TRUE(Bytes() == cold);

  const schema::Container file = schema::Container::Open(path).value();
  const std::vector<schema::Program>& programs = file.manifest().programs;
  ASSERT_EQ(programs.size(), 2);
  EXPECT_EQ(programs[0].target, "sm_80");
  EXPECT_GE(programs[0].min_driver, 12000);
  EXPECT_TRUE(Mentions(file.Read(programs[0].graph).value(), "matmul"));
  EXPECT_EQ(Model(path, {.device = "cpu"}).target(), "cpu");
}

TEST_F(PipelineTest, LeavesTheOutputAloneWhenAWeightCannotBeMade) {
  // It is too large for a pass to look at, so the file is half written when this fails.
  const ir::TensorType type = {DType::kF32, {1 << 23, 1, 1}};
  const auto fail = []() -> ir::Bytes { throw ir::GraphError("the disk is gone"); };
  ir::Value* lost = graph.AddConstant(std::make_shared<ir::Constant>(type, fail), "lost");
  graph.AddOutput("z", ops::Add(x, lost));
  ASSERT_TRUE(toolchain::WriteFile(path, "before").ok());
  options.cache_directory = "";

  EXPECT_TRUE(Mentions(Compile(module, path, options).ToString(), "'lost': the disk is gone"));
  EXPECT_EQ(toolchain::ReadFile(path).value(), "before");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST_F(PipelineTest, NamesANodeThatHasNoKernel) {
  const ir::Node node = {.op = "mystery", .operands = {x}, .sources = {"/layer/7"}};
  graph.AddOutput("z", graph.AddNode(node, {x->type})->result());
  const std::string message = Compile(module, path, options).ToString();
  EXPECT_TRUE(Mentions(message, "/layer/7"));
  EXPECT_TRUE(Mentions(message, "mystery"));
}

class CompilerApiTest : public CompiledGraphTest {
 protected:
  std::string Compile(const std::string& source = "docs/examples/digits/digits.onnx") {
    hvm_error* error = hvm_compile(source.c_str(), path.c_str(), &given);
    const std::string message = error != nullptr ? hvm_error_get_message(error) : "";
    hvm_error_free(error);
    return message;
  }

  uint64_t CacheEntries() {
    hvm_cache_info info = {.struct_size = sizeof(info)};
    EXPECT_EQ(hvm_cache_status(given.cache_directory, &info), nullptr);
    EXPECT_EQ(info.directory, options.cache_directory);
    return info.entries;
  }

  hvm_compile_options given = {.struct_size = sizeof(given),
                               .cache_directory = options.cache_directory.c_str()};
};

TEST_F(CompilerApiTest, CompilesWithARangeAndFillsTheCache) {
  const hvm_dim_range range = {sizeof(range), "count", 2, 9, 4};
  given.dims = &range;
  given.dim_count = 1;
  int reports = 0;
  given.progress = [](void* count, const char*, size_t, size_t) { ++*static_cast<int*>(count); };
  given.progress_context = &reports;
  ASSERT_EQ(Compile(), "");
  EXPECT_GT(reports, 0);
  const SymbolInfo symbol = Model(path).symbols().at(0);
  EXPECT_EQ(std::tuple(symbol.min, symbol.max, symbol.typical), std::tuple(2, 9, 4));

  EXPECT_GT(CacheEntries(), 0);
  EXPECT_EQ(hvm_cache_clear(given.cache_directory), nullptr);
  EXPECT_EQ(CacheEntries(), 0);
}

TEST_F(CompilerApiTest, ReadsNoFieldBeyondAnEarlierHeadersStruct) {
  given.struct_size = offsetof(hvm_compile_options, quantize);
  given.quantize = "int3";
  EXPECT_TRUE(Mentions(Compile("missing.onnx"), "missing.onnx"));
}

TEST_F(CompilerApiTest, RefusesWrongOptionsByName) {
  EXPECT_TRUE(Mentions(Compile("missing.onnx"), "missing.onnx"));
  ASSERT_TRUE(toolchain::WriteFile(path, "").ok());
  EXPECT_TRUE(Mentions(Compile(path), "is a source of the model"));
  given.targets = "tpu";
  EXPECT_TRUE(Mentions(Compile(), "'tpu'"));
  given.dim_count = 1;
  EXPECT_TRUE(Mentions(Compile(), "`dims` is NULL"));
  given.quantize = "int3";
  EXPECT_TRUE(Mentions(Compile(), "`quantize` is 'int3'"));
  given.precision = 99;
  EXPECT_TRUE(Mentions(Compile(), "`precision`"));
  given.struct_size = 0;
  EXPECT_TRUE(Mentions(Compile(), "`struct_size`"));
}

}  // namespace
}  // namespace hvm
