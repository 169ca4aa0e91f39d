#include "vm/interpreter/interpreter.h"

#include <cmath>
#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "schema/arithmetic.h"
#include "schema/assembler.h"
#include "schema/verifier.h"
#include "tests/schema/scratch_file.h"

namespace hvm::vm {
namespace {

using enum schema::Opcode;
using enum schema::RegisterKind;
using schema::Assembler;
using schema::Label;
using schema::Register;

TEST(Arithmetic, DivisionRoundsDownAndByZeroIsZero) {
  for (int64_t a = -7; a <= 7; ++a) {
    EXPECT_EQ(Compute(kFloorDiv, a, 0), 0);
    EXPECT_EQ(Compute(kFloorMod, a, 0), 0);
    for (const int64_t b : {-3, -2, -1, 1, 2, 3}) {
      const auto quotient = static_cast<int64_t>(std::floor(1.0 * a / b));
      EXPECT_EQ(Compute(kFloorDiv, a, b), quotient);
      EXPECT_EQ(Compute(kFloorMod, a, b), a - quotient * b);
    }
  }
}

TEST(Arithmetic, Compares) {
  EXPECT_EQ(Compute(kMin, 2, -3), -3);
  EXPECT_EQ(Compute(kMax, 2, -3), 2);
  for (const int64_t a : {1, 2, 3}) {
    EXPECT_EQ(Compute(kEqual, a, 2), a == 2);
    EXPECT_EQ(Compute(kLess, a, 2), a == 1);
    EXPECT_EQ(Compute(kLessEqual, a, 2), a != 3);
  }
}

TEST(Arithmetic, RefusesOverflow) {
  EXPECT_EQ(Compute(kAdd, INT64_MAX, 1), std::nullopt);
  EXPECT_EQ(Compute(kSub, INT64_MIN, 1), std::nullopt);
  EXPECT_EQ(Compute(kMul, INT64_MAX, 2), std::nullopt);
  EXPECT_EQ(Compute(kFloorDiv, INT64_MIN, -1), std::nullopt);
  EXPECT_EQ(Compute(kFloorMod, INT64_MIN, -1), 0);
}

// Assembles an entry function with no inputs, whose one kernel takes a pointer and an i32.
class InterpreterTest : public testing::Test {
 protected:
  Register Int(int64_t value) { return code_.Const(value); }

  void Launch(Register pointer, Register integer, int64_t blocks = 1) {
    code_.Launch(0, 0, {Int(blocks), Int(1), Int(1)}, {pointer, integer});
  }

  // Runs to the first pause. The next test program can then be assembled.
  absl::StatusOr<Pause> Run(const std::vector<schema::Function>& callees = {}) {
    using enum schema::ParameterKind;
    code_.Return();
    program_ = {.functions = {std::exchange(code_, Assembler("main", {})).Finish()},
                .kernels = {{.name = "k", .parameters = {kPointer, kI32}}},
                .launches = {{}},
                .messages = {"sizes differ"}};
    program_.functions.insert(program_.functions.end(), callees.begin(), callees.end());
    EXPECT_EQ(Verify(program_), absl::OkStatus());
    interpreter_ = std::make_unique<Interpreter>(program_, program_.functions.front(),
                                                 std::span<const int64_t>());
    interpreter_->Start({});
    return interpreter_->Resume();
  }

  std::string Complaint() { return Run().status().ToString(); }
  const Region& region() const { return interpreter_->region(); }

  // The offset or the value of one argument of each launch.
  std::vector<int64_t> Arguments(int index) const {
    std::vector<int64_t> values;
    for (const Command& command : region().commands) {
      values.push_back(region().ArgumentsOf(command)[index].offset);
    }
    return values;
  }

  // Repeats what `body` assembles.
  template <typename Body>
  void Loop(int64_t times, const Body& body) {
    const Register left = code_.NewRegister(kInt);
    const Label top = code_.NewLabel();
    const Label end = code_.NewLabel();
    code_.Move(left, Int(times));
    code_.Place(top);
    body();
    code_.Move(left, code_.Binary(kSub, left, Int(1)));
    code_.Branch(left, top, end);
    code_.Place(end);
  }

  Assembler code_ = Assembler("main", {});
  schema::Program program_;
  std::unique_ptr<Interpreter> interpreter_;
};

TEST_F(InterpreterTest, ViewsNest) {
  const Register outer = code_.View(code_.Arena(Int(1000)), Int(256), Int(512));
  Launch(code_.View(outer, Int(16), Int(496)), Int(7));
  ASSERT_TRUE(Run().ok());
  EXPECT_EQ(region().arena_bytes, 1024);
  EXPECT_TRUE((region().arguments == std::vector<Argument>{{kArenaSlot, 272}, {kAbsoluteSlot, 7}}));
}

TEST_F(InterpreterTest, EmptyWorkIsLeftOut) {
  const Register nothing = code_.Alloc(Int(0));
  Launch(nothing, Int(0), /*blocks=*/0);
  code_.Copy(code_.View(nothing, Int(0), Int(0)), code_.Alloc(Int(0)), Int(0));
  ASSERT_TRUE(Run().ok());
  EXPECT_TRUE(region().commands.empty());
}

TEST_F(InterpreterTest, CallsHaveTheirOwnRegisters) {
  Assembler swap("swap", {kInt, kInt}, {kInt, kInt});
  swap.Return(
      {swap.Binary(kAdd, Assembler::Parameter(1), swap.Const(100)), Assembler::Parameter(0)});
  const Register status = code_.Status();
  for (const Register result : code_.Call(1, {Int(1), Int(2)}, {kInt, kInt}))
    Launch(status, result);
  ASSERT_TRUE(Run({std::move(swap).Finish()}).ok());
  EXPECT_EQ(Arguments(1), (std::vector<int64_t>{102, 1}));
}

TEST_F(InterpreterTest, AllocReusesOnlyWhatNoRegisterRefersTo) {
  code_.Arena(Int(256));
  const Register carried = code_.NewRegister(kTensor);
  Loop(4, [&] {
    const Register fresh = code_.Alloc(Int(300));
    Launch(fresh, Int(0));
    code_.Move(carried, code_.View(fresh, Int(300), Int(0)));
  });
  ASSERT_TRUE(Run().ok());
  EXPECT_EQ(Arguments(0), (std::vector<int64_t>{256, 768, 256, 768}));
  EXPECT_EQ(region().arena_bytes, 1280);
}

TEST_F(InterpreterTest, AReadEndsARegion) {
  const Register word = code_.View(code_.Arena(Int(64)), Int(32), Int(4));
  Launch(word, Int(1));
  Launch(word, code_.Read(word, DType::kI32));
  const Pause pause = Run().value();
  EXPECT_EQ(pause.reason, Pause::Reason::kRead);
  EXPECT_EQ(pause.source.offset, 32);
  EXPECT_EQ(Arguments(1), std::vector<int64_t>{1});
  interpreter_->Supply(-5);
  EXPECT_EQ(interpreter_->Resume().value().reason, Pause::Reason::kReturned);
  EXPECT_EQ(Arguments(1), std::vector<int64_t>{-5});
}

TEST_F(InterpreterTest, ALongLoopIsCutIntoRegions) {
  Loop(10000, [&] { Launch(code_.Status(), Int(0)); });
  EXPECT_EQ(Run().value().reason, Pause::Reason::kFull);
  const size_t first = region().commands.size();
  EXPECT_EQ(interpreter_->Resume().value().reason, Pause::Reason::kReturned);
  EXPECT_EQ(first + region().commands.size(), 10000);
}

TEST_F(InterpreterTest, GuardsGiveTheirMessageAndValues) {
  code_.GuardEqual(Int(2), Int(2), 0);
  code_.GuardLessEqual(Int(2), Int(2), 0);
  code_.GuardEqual(Int(2), Int(3), 0);
  EXPECT_TRUE(Mentions(Complaint(), "sizes differ: 2 is not 3"));
  code_.GuardLessEqual(Int(3), Int(2), 0);
  EXPECT_TRUE(Mentions(Complaint(), "sizes differ: 3 exceeds 2"));
}

TEST_F(InterpreterTest, RefusesAccessesOutsideStorage) {
  code_.View(code_.Arena(Int(16)), Int(8), Int(9));
  EXPECT_TRUE(Mentions(Complaint(), "a view of 9 bytes at 8 is outside its 16 bytes"));
  code_.View(code_.Arena(Int(16)), Int(-1), Int(1));
  EXPECT_TRUE(Mentions(Complaint(), "at -1 is outside"));
  const Register whole = code_.Arena(Int(16));
  code_.Copy(code_.View(whole, Int(0), Int(4)), whole, Int(5));
  EXPECT_TRUE(Mentions(Complaint(), "copies 5 bytes from a tensor of 16 to one of 4"));
  const Register arena = code_.Arena(Int(16));
  code_.Copy(arena, code_.View(arena, Int(4), Int(8)), Int(8));
  EXPECT_TRUE(Mentions(Complaint(), "overlap"));
  code_.Read(code_.Arena(Int(4)), DType::kI64);
  EXPECT_TRUE(Mentions(Complaint(), "reads from an empty tensor"));
}

TEST_F(InterpreterTest, RefusesImpossibleSizes) {
  code_.Binary(kMul, Int(INT64_MAX), Int(2));
  EXPECT_TRUE(Mentions(Complaint(), "overflows 64 bits (function 'main', instruction 2)"));
  code_.Alloc(Int(-4));
  EXPECT_TRUE(Mentions(Complaint(), "would need -4 bytes"));
  code_.Arena(Int(INT64_MAX));
  EXPECT_TRUE(Mentions(Complaint(), "bytes of working memory"));
  Launch(code_.Status(), Int(0), /*blocks=*/-1);
  EXPECT_TRUE(Mentions(Complaint(), "a grid of -1 x 1 x 1"));
  Launch(code_.Status(), Int(int64_t{1} << 31));
  EXPECT_TRUE(Mentions(Complaint(), "argument 1 of kernel 'k' would be 2147483648"));
  code_.Alloc(Int(4));
  code_.Arena(Int(4));
  EXPECT_TRUE(Mentions(Complaint(), "sizes the arena when that is in use"));
}

// Assembles a function of x: u8[4], state: u8[4] and a weight, which gives y: u8[4].
std::string ComplaintAbout(void (*assemble)(Assembler&)) {
  const auto spec = [](const char* name, bool is_state) {
    return schema::TensorSpec{name, DType::kU8, {{4}}, is_state};
  };
  Assembler code("main", {{spec("x", false), spec("state", true)}, {spec("y", false)}});
  assemble(code);
  code.Return();
  const schema::Program program = {.functions = {std::move(code).Finish()},
                                   .weights = {{"w", DType::kU8, {4}}}};
  const std::vector<int64_t> shape = {4};
  const std::vector<int64_t> weights = {256};
  const std::vector<TensorView> inputs(2, {.dtype = DType::kU8, .shape = shape});
  Interpreter interpreter(program, program.functions.front(), weights);
  interpreter.Start(inputs);
  return interpreter.Resume().status().ToString();
}

TEST(Interpreter, CopiesIntoStateButNoWeightOrOtherInput) {
  EXPECT_EQ(ComplaintAbout([](Assembler& a) { a.Copy(a.Input(1), a.Weight(0), a.Const(4)); }),
            "OK");
  EXPECT_TRUE(
      Mentions(ComplaintAbout([](Assembler& a) { a.Copy(a.Input(0), a.Weight(0), a.Const(4)); }),
               "it copies into a weight or an input"));
  EXPECT_TRUE(
      Mentions(ComplaintAbout([](Assembler& a) { a.Copy(a.Weight(0), a.Input(0), a.Const(4)); }),
               "it copies into a weight or an input"));
}

TEST(Interpreter, HoldsAnOutputToItsDeclaredSizes) {
  EXPECT_EQ(ComplaintAbout([](Assembler& a) { a.Output(0, {a.Const(4)}); }), "OK");
  EXPECT_TRUE(Mentions(ComplaintAbout([](Assembler& a) { a.Output(0, {a.Const(3)}); }),
                       "output 'y' would be u8[3]"));
}

}  // namespace
}  // namespace hvm::vm
