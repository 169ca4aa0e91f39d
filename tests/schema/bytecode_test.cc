#include <algorithm>
#include <string>

#include "gtest/gtest.h"
#include "schema/disassembler.h"
#include "schema/verifier.h"
#include "tests/schema/sample.h"
#include "tests/schema/scratch_file.h"

namespace hvm::schema {
namespace {

using enum Opcode;

TEST(Disassembler, NamesEveryKindOfOperand) {
  EXPECT_EQ(Disassemble(SampleProgram()), R"(function main()
  input "x": f32[n, 2]
  output "y": i64[n]
  symbol "n": 1 to 64
    0  i1 = const 1
    1  i0 = dim "x", 0
    2  bind "n", i0, "x", 0
    3  guard_less_equal i0, i1, "too many"
    4  t2 = output "y" (i0)
    5  t3 = weight "w"
    6  i4 = read t3, i32
    7  branch i4, @8, @10
    8  i5 = call square (i0)
    9  launch fill, #0, i0, i0, i0 (t2, i5)
   10  t6 = move t3
   11  return

function square(i0)
    0  i1 = mul i0, i0
    1  return (i1)
)");
}

TEST(Manual, ListsEveryInstruction) {
  const std::string manual = ScratchFile::ReadFile("docs/format.md");
  for (int opcode = 0; opcode < kOpcodeCount; ++opcode) {
    const OpcodeInfo& info = Describe(static_cast<Opcode>(opcode));
    std::string row = "| " + std::to_string(opcode) + " | `" + info.mnemonic;
    for (const OperandInfo& operand : info.operands) {
      row.append(&operand == info.operands.data() ? " " : ", ").append(operand.name);
    }
    row.append(info.tail == Tail::kNone ? "" : " ...").append("` | ").append(info.meaning);
    EXPECT_NE(manual.find(row + " |\n"), std::string::npos) << "docs/format.md lacks " << row;
  }
}

// The sample, for a test to spoil.
struct Sample : Program {
  Sample() : Program(SampleProgram()) {}

  Function& main() { return functions[0]; }
  Signature& signature() { return main().signature; }
  Instruction& First(Opcode opcode) {
    return *std::ranges::find(main().code, opcode, &Instruction::opcode);
  }
  int64_t& Operand(Opcode opcode, int index) { return First(opcode).operands[index]; }
};

struct Rule {
  const char* complaint;
  void (*spoil)(Sample&);
};

void ExpectRefused(std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) {
    Sample sample;
    rule.spoil(sample);
    EXPECT_TRUE(Mentions(Verify(sample).ToString(), rule.complaint));
  }
}

TEST(Verifier, AcceptsTheSample) { EXPECT_EQ(Verify(SampleProgram()), absl::OkStatus()); }

TEST(Verifier, ChecksTables) {
  ExpectRefused({
      {"has no function", [](Sample& s) { s.functions.clear(); }},
      {"parameter of an unknown", [](Sample& s) { s.kernels[0].parameters[0] = ParameterKind{3}; }},
      {"impossible block", [](Sample& s) { s.kernels[0].threads = 0; }},
      {"impossible block", [](Sample& s) { s.kernels[0].cluster_z = 0; }},
      {"impossible block", [](Sample& s) { s.kernels[0].shared_bytes = -1; }},
      {"impossible block", [](Sample& s) { s.kernels[0].shared_bytes = INT64_MAX; }},
      {"'w' has an impossible", [](Sample& s) { s.weights[0].shape = {(int64_t{1} << 62) + 2}; }},
      {"'w' has an impossible", [](Sample& s) { s.weights[0].dtype = DType{99}; }},
      {"'w' has an impossible", [](Sample& s) { s.weights[0].shape = {-2}; }},
      {"a launch's kernel 1", [](Sample& s) { s.launches[0].kernel = 1; }},
      {"'y' has an unknown type", [](Sample& s) { s.launches[0].outputs[0].dtype = DType{99}; }},
  });
}

TEST(Verifier, RefusesAFunctionThatWouldTakeGigabytesToCheck) {
  Sample sample;
  sample.main().registers.resize(1 << 22);
  for (int64_t label = 0; label < 1 << 12; ++label) {
    sample.main().code.push_back({Opcode::kJump, {label}});
  }
  EXPECT_TRUE(Mentions(Verify(sample).ToString(), "too many labels and registers"));
}

TEST(Verifier, ChecksGemms) {
  const auto complaint = [](const Gemm& gemm, const char* feature = kGemmFeature) {
    using enum ParameterKind;
    Program program = SampleProgram();
    program.features = {feature};
    program.kernels.push_back(
        {.parameters = {kPointer, kPointer, kPointer, kPointer, kI64}, .gemm = gemm});
    return Verify(program).ToString();
  };
  EXPECT_EQ(complaint({.operand_type = DType::kBF16}), "OK");
  EXPECT_TRUE(Mentions(complaint({}, "avx2"), "does not list its feature"));
  EXPECT_TRUE(Mentions(complaint({.operand_type = DType::kI8}), "impossible type"));
  EXPECT_TRUE(Mentions(complaint({.result_type = DType::kF16}), "impossible type"));
  EXPECT_TRUE(Mentions(complaint({.workspace_bytes = -1}), "or workspace"));
  EXPECT_TRUE(Mentions(complaint({.workspace_bytes = INT64_MAX}), "or workspace"));
  EXPECT_TRUE(Mentions(complaint({.has_bias = true}), "wrong parameters"));
}

TEST(Verifier, ChecksDeclarations) {
  ExpectRefused({
      {"of an unknown kind", [](Sample& s) { s.main().registers[0] = RegisterKind{2}; }},
      {"of an unknown kind", [](Sample& s) { s.functions[1].results[0] = RegisterKind{2}; }},
      {"more parameters than", [](Sample& s) { s.functions[1].parameter_count = 3; }},
      {"is an entry", [](Sample& s) { s.main().parameter_count = 1; }},
      {"is an entry", [](Sample& s) { s.functions[1].signature = s.signature(); }},
      {"has no code", [](Sample& s) { s.main().code.clear(); }},
      {"two inputs are 'x'", [](Sample& s) { s.signature().inputs.push_back({"x"}); }},
      {"two outputs are 'y'", [](Sample& s) { s.signature().outputs.push_back({"y"}); }},
      {"'x' has an unknown type", [](Sample& s) { s.signature().inputs[0].dtype = DType{99}; }},
      {"negative dimension", [](Sample& s) { s.signature().outputs[0].shape[0].size = -2; }},
      {"range 65 to 64", [](Sample& s) { s.signature().symbols[0].min = 65; }},
      {"range -1 to 64", [](Sample& s) { s.signature().symbols[0].min = -1; }},
  });
}

TEST(Verifier, ChecksOperands) {
  ExpectRefused({
      {"'main', instruction 1: opcode 99", [](Sample& s) { s.First(kDim).opcode = Opcode{99}; }},
      {"dim has 2 operands but needs 3", [](Sample& s) { s.First(kDim).operands.pop_back(); }},
      {"dim has 4 operands but needs 3", [](Sample& s) { s.First(kDim).operands.push_back(0); }},
      {"output has 2 operands", [](Sample& s) { s.First(kOutput).operands.pop_back(); }},
      {"launch has 6 operands", [](Sample& s) { s.First(kLaunch).operands.pop_back(); }},
      {"call has 2 operands", [](Sample& s) { s.First(kCall).operands.pop_back(); }},
      {"return has 1 operands", [](Sample& s) { s.First(kReturn).operands.push_back(0); }},
      {"register 7 is out of range", [](Sample& s) { s.Operand(kDim, 0) = 7; }},
      {"register -1 is out of range", [](Sample& s) { s.Operand(kMove, 0) = -1; }},
      {"register 2 must hold an integer", [](Sample& s) { s.Operand(kDim, 0) = 2; }},
      {"register 0 must hold a tensor", [](Sample& s) { s.Operand(kRead, 1) = 0; }},
      {"register 0 must hold a tensor", [](Sample& s) { s.Operand(kMove, 1) = 0; }},
      {"register 0 must hold a tensor", [](Sample& s) { s.Operand(kLaunch, 5) = 0; }},
      {"register 2 must hold an integer", [](Sample& s) { s.Operand(kLaunch, 6) = 2; }},
      {"register 2 must hold an integer", [](Sample& s) { s.Operand(kCall, 2) = 2; }},
      {"type 11 is neither", [](Sample& s) { s.Operand(kRead, 2) = 11; }},
      {"type 256 is neither", [](Sample& s) { s.Operand(kRead, 2) = 256; }},
      {"input 1 is out", [](Sample& s) { s.Operand(kDim, 1) = 1; }},
      {"axis 2 is out", [](Sample& s) { s.Operand(kDim, 2) = 2; }},
      {"output 1 is out", [](Sample& s) { s.Operand(kOutput, 1) = 1; }},
      {"symbol 1 is out", [](Sample& s) { s.Operand(kBind, 0) = 1; }},
      {"weight 1 is out", [](Sample& s) { s.Operand(kWeight, 1) = 1; }},
      {"kernel 1 is out", [](Sample& s) { s.Operand(kLaunch, 0) = 1; }},
      {"launch 1 is out", [](Sample& s) { s.Operand(kLaunch, 1) = 1; }},
      {"message 1 is out", [](Sample& s) { s.Operand(kGuardLessEqual, 2) = 1; }},
      {"function 2 is out", [](Sample& s) { s.Operand(kCall, 0) = 2; }},
      {"must come later", [](Sample& s) { s.Operand(kCall, 0) = 0; }},
      {"label 12 is out", [](Sample& s) { s.Operand(kBranch, 2) = 12; }},
      {"label -1 is out", [](Sample& s) { s.Operand(kBranch, 1) = -1; }},
  });
}

TEST(Verifier, ChecksEveryPath) {
  ExpectRefused({
      {"instruction 2: register 4 may be read", [](Sample& s) { s.Operand(kBind, 1) = 4; }},
      {"instruction 8: register 5 may be read", [](Sample& s) { s.Operand(kCall, 1) = 5; }},
      // Only one arm of the branch writes it.
      {"instruction 10: register 5 may", [](Sample& s) { s.First(kMove).operands = {0, 5}; }},
      {"runs off", [](Sample& s) { s.main().code.pop_back(); }},
      {"output 'y' may not be set", [](Sample& s) { s.First(kBind) = {kReturn}; }},
  });
}

TEST(Verifier, FollowsLoops) {
  const auto counter = [](bool initialised) {
    Assembler code("main", Signature{});
    const Register count = code.NewRegister(RegisterKind::kInt);
    const Label loop = code.NewLabel();
    const Label end = code.NewLabel();
    if (initialised) code.Move(count, code.Const(3));
    code.Place(loop);
    code.Move(count, code.Binary(kSub, count, code.Const(1)));
    code.Branch(count, loop, end);
    code.Place(end);
    code.Return();
    return Program{.functions = {std::move(code).Finish()}};
  };
  EXPECT_EQ(Verify(counter(true)), absl::OkStatus());
  EXPECT_TRUE(Mentions(Verify(counter(false)).ToString(), "register 0 may be read before"));
}

}  // namespace
}  // namespace hvm::schema
