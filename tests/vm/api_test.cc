// The public interface's checks and descriptions, which are the same on every device.
#include <array>
#include <cstdlib>
#include <filesystem>

#include "gtest/gtest.h"
#include "schema/container.h"
#include "tests/schema/scratch_file.h"
#include "tests/vm/programs.h"

namespace hvm::vm {
namespace {

using Shape = std::vector<int64_t>;

std::string Complaint(hvm_error* error) {
  return ErrorOf([&] { detail::Check(error); });
}

class InputsTest : public testing::Test {
 protected:
  Tensor Input(const char* name, const Shape& shape) {
    return {name, HVM_F32, shape, zeros_.data()};
  }

  // Also checks that the executor still works.
  std::string Refusal(const std::vector<Tensor>& inputs) {
    std::string error = ErrorOf([&] { executor_.Run(inputs); });
    EXPECT_EQ(ErrorOf([&] { executor_.Run({pair_, b_, a_}); }), "no error");
    return error;
  }

  std::array<float, 64> zeros_ = {};
  hvm::Model model_ = MakeModel(CpuPlatform(), RelatedShapes());
  Executor executor_ = Executor(model_);
  Tensor a_ = Input("a", {2});
  Tensor b_ = Input("b", {2});
  Tensor pair_ = Input("pair", {4, 3});
};

TEST_F(InputsTest, TheModelDescribesThem) {
  EXPECT_EQ(model_.device(), "cpu");
  EXPECT_EQ(model_.target(), "cpu");
  const TensorInfo pair = model_.inputs().at(2);
  EXPECT_EQ(pair.name, "pair");
  EXPECT_EQ(pair.dtype, HVM_F32);
  EXPECT_EQ(pair.shape, (Shape{-1, 3}));
  EXPECT_EQ(pair.dims, (std::vector<std::string>{"2 * n", "3"}));
  const SymbolInfo n = model_.symbols().at(0);
  EXPECT_EQ((Shape{n.min, n.max, n.typical}), (Shape{1, 8, 4}));
  EXPECT_EQ(hvm_model_input(model_.handle(), 3), nullptr);
}

TEST_F(InputsTest, WrongNames) {
  EXPECT_EQ(Refusal({a_, Input("B", {2}), pair_}),
            "1: the model has no input 'B'; it has 'a' (f32[n]), 'b' (f32[n]), 'pair' "
            "(f32[2 * n, 3])");
  EXPECT_EQ(Refusal({b_}), "1: an input is missing: 'a' (f32[n]), 'pair' (f32[2 * n, 3])");
  EXPECT_EQ(Refusal({a_, b_, pair_, a_}), "1: input 'a' is given twice");
  EXPECT_EQ(ErrorOf([&] { executor_.RunInto({a_, b_, pair_}, {a_}); }),
            "1: the model has no output 'a'; it has none");
}

TEST_F(InputsTest, WrongTypes) {
  EXPECT_EQ(Refusal({{"a", HVM_F64, {2}, zeros_.data()}, b_, pair_}),
            "1: input 'a' has the wrong type: it is f64[2], but the model needs f32[n]");
  EXPECT_TRUE(Mentions(Refusal({Input("a", {1, 2}), b_, pair_}), "'a' has the wrong rank"));
  EXPECT_TRUE(Mentions(Refusal({a_, b_, Input("pair", {4, 2})}), "wrong size along axis 1"));
  EXPECT_TRUE(Mentions(Refusal({{"a", 13, {2}, zeros_.data()}, b_, pair_}), "unknown type 13"));
}

TEST_F(InputsTest, WrongSizes) {
  EXPECT_TRUE(Mentions(Refusal({Input("a", {9}), Input("b", {9}), Input("pair", {18, 3})}),
                       "n is 9 by axis 0 of input 'a' (f32[9]), but the model was compiled for 1 "
                       "to 8"));
  EXPECT_TRUE(Mentions(Refusal({Input("a", {0}), b_, pair_}), "n is 0 by"));
  EXPECT_EQ(Refusal({a_, Input("b", {3}), pair_}),
            "1: the inputs disagree on n: it is 2 by axis 0 of input 'a' (f32[2]) but 3 by axis 0 "
            "of input 'b' (f32[3])");
  EXPECT_EQ(Refusal({a_, b_, Input("pair", {5, 3})}),
            "1: axis 0 of input 'pair' (f32[5, 3]) must be 2 * n, which is 4 (with n = 2)");
  EXPECT_TRUE(Mentions(Refusal({Input("a", {-1}), b_, pair_}), "impossible shape f32[-1]"));
  EXPECT_TRUE(Mentions(Refusal({Input("a", {INT64_MAX}), b_, pair_}), "impossible shape"));
}

TEST_F(InputsTest, WrongMemory) {
  EXPECT_EQ(Refusal({{"a", HVM_F32, {2}}, b_, pair_}), "1: tensor 'a' has no data");
  EXPECT_TRUE(
      Mentions(Refusal({{"a", HVM_F32, {2}, zeros_.data(), 2}, b_, pair_}), "use HVM_HOST"));
}

TEST_F(InputsTest, MalformedStructs) {
  hvm_tensors* outputs = nullptr;
  const auto run = [&](const hvm_tensor* input) {
    return Complaint(hvm_executor_run(executor_.handle(), input, 1, HVM_HOST, &outputs));
  };
  hvm_tensor tensor = {};
  EXPECT_TRUE(Mentions(run(nullptr), "is NULL"));
  EXPECT_TRUE(Mentions(run(&tensor), "set `struct_size` to sizeof(hvm_tensor)"));
  tensor = {.struct_size = sizeof(tensor), .rank = 1};
  EXPECT_TRUE(Mentions(run(&tensor), "tensor 0 has no name"));
  tensor.name = "a";
  EXPECT_TRUE(Mentions(run(&tensor), "has rank 1 but no shape"));
  EXPECT_EQ(outputs, nullptr);
  EXPECT_EQ(Complaint(hvm_executor_wait(nullptr)), "1: `executor` is NULL");
  EXPECT_TRUE(Mentions(ErrorOf([&] { Executor(model_, {.threads = -1}); }), "`threads` is -1"));
}

TEST_F(InputsTest, AStructFromALaterHeaderServesIfItsNewFieldsAreZero) {
  struct {
    hvm_executor_options known;
    int64_t added;
  } options = {{.struct_size = sizeof(options)}, 1};
  hvm_executor* executor = nullptr;
  const auto create = [&] {
    return hvm_executor_create(model_.handle(), &options.known, &executor);
  };
  EXPECT_TRUE(Mentions(Complaint(create()), "need a later version"));
  options.added = 0;
  EXPECT_EQ(Complaint(create()), "no error");
  hvm_executor_free(executor);
}

TEST(Outputs, ShapesAreKnownWithoutData) {
  const Tensors shapes =
      Executor(MakeModel(CpuPlatform(), TwoAffines())).OutputShapes({{"x", HVM_F32, {5, 7}}});
  ASSERT_EQ(shapes.size(), 2);
  EXPECT_EQ(shapes.at("same").shape, (Shape{5, 7}));
  EXPECT_EQ(shapes.at("same").data, nullptr);
}

class LoadTest : public testing::Test {
 protected:
  std::string Refusal(const schema::Program& program, const std::string& device = "") {
    WriteModel(file_.path(), platform_, {program});
    return ErrorOf([&] { OpenModel(file_.path(), platform_, device); });
  }

  static schema::Program ForGpu() {
    schema::Program program = TwoAffines();
    program.target = "sm_90a";
    return program;
  }

  ScratchFile file_;
  Platform platform_ = {"cpu", "libabsent_driver.so", CpuPlatform().kernels};
};

TEST_F(LoadTest, AMissingOrDamagedFile) {
  EXPECT_TRUE(Mentions(ErrorOf([&] { hvm::Model{file_.path()}; }), "2: cannot read "));
  WriteModel(file_.path(), platform_, {TwoAffines()});
  const std::string whole = file_.Read();
  const schema::Container container = schema::Container::Open(file_.path()).value();
  const schema::Program& program = container.manifest().programs[0];
  for (const schema::SegmentId id : {program.kernels[0].binary, program.weights[0].data}) {
    std::string changed = whole;
    changed[container.segments()[id].offset] ^= 1;
    file_.Write(changed);
    EXPECT_TRUE(
        Mentions(ErrorOf([&] { hvm::Model{file_.path()}; }), "2: " + file_.path() + " is damaged"));
  }
}

TEST_F(LoadTest, AnInstructionSetThatIsNotHere) {
  schema::Program program = TwoAffines();
  program.features = {"avx4096"};
  EXPECT_TRUE(Mentions(Refusal(program), "needs 'avx4096' from a later hidet-vm"));
  program.features = {"x86_64", "aarch64"};
  EXPECT_TRUE(Mentions(Refusal(program), "64, which this machine lacks"));
}

TEST_F(LoadTest, ADeviceThatTheFileIsNotFor) {
  EXPECT_TRUE(Mentions(Refusal(TwoAffines(), "cuda:1"), "it has only a cpu program"));
  EXPECT_TRUE(Mentions(Refusal(ForGpu(), "cpu"), "it has no cpu program"));
  EXPECT_TRUE(Mentions(Refusal(TwoAffines(), "gpu"), "the device 'gpu' is unknown"));
  EXPECT_TRUE(Mentions(Refusal(ForGpu(), "cuda:-1"), "is unknown"));
}

TEST_F(LoadTest, WithoutADriverTheCpuIsUsedOnlyOnRequest) {
  WriteModel(file_.path(), platform_, {ForGpu(), TwoAffines()});
  const std::string error = ErrorOf([&] { OpenModel(file_.path(), platform_); });
  EXPECT_TRUE(Mentions(error, "3: cannot run "));
  EXPECT_TRUE(Mentions(error, HVM_CUDA ? "driver is not installed" : "without GPU support"));
  EXPECT_EQ(OpenModel(file_.path(), platform_, "auto").device(), "cpu");
}

TEST_F(LoadTest, FreeingAModelClosesItsFiles) {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_files();
  MakeModel(platform_, TwoAffines());
  EXPECT_EQ(open_files(), before);
}

TEST(Fork, AnInheritedGeneratorGivesErrors) {
  const ScratchFile file;
  WriteModel(file.path(), CpuPlatform(), {CountingDecoder()}, CountingDecoderDescription());
  std::optional<Generator> generator(OpenModel(file.path(), CpuPlatform()));
  const Request request = {.tokens = {0, 0}, .max_tokens = 1};
  std::optional<Generation> generation = generator->Submit(request);
  EXPECT_TRUE(PassesInForkedChild([&] {
    EXPECT_TRUE(Mentions(ErrorOf([&] { (void)generator->Submit(request); }), "made before a fork"));
    EXPECT_TRUE(Mentions(ErrorOf([&] { generation->Next(); }), "made before a fork"));
    generation.reset();
    generator.reset();
  }));
  EXPECT_EQ(generation->Next().value_or(Token()).id, 2);
}

thread_local int allocations = 0;

TEST(Allocation, NoneFromTheThirdRunAtAShape) {
  for (const bool reads_data : {false, true}) {
    const hvm::Model model = MakeModel(CpuPlatform(), reads_data ? PositivePrefix() : TwoAffines());
    Executor executor(model, {.threads = 2});
    std::vector<float> x = Ramp(12);
    std::vector<float> y(6);
    const Shape shape = reads_data ? Shape{6} : Shape{1, 6};
    const std::vector<Tensor> inputs = {
        {"x", HVM_F32, shape, x.data(), HVM_HOST, Shape(shape.size(), 2)}};
    const std::vector<Tensor> outputs = {{"y", HVM_F32, shape, y.data()}};
    const int at_start = allocations;
    executor.RunInto(inputs, outputs);
    executor.RunInto(inputs, outputs);
    const int when_warm = allocations;
    executor.RunInto(inputs, outputs);
    EXPECT_EQ(allocations, when_warm);
    EXPECT_GT(when_warm, at_start);
  }
}

}  // namespace
}  // namespace hvm::vm

void* operator new(size_t bytes) {
  ++hvm::vm::allocations;
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
