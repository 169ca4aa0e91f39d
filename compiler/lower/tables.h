// A program's tables of kernels, weights and messages. Each holds what bytecode asks for, once, in
// the order of first use.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "compiler/codegen/launch.h"
#include "compiler/ir/graph.h"
#include "compiler/lower/lower.h"

namespace hvm::lower {

// A constant in the type and order of its storage.
ir::ConstantPtr AsStored(const ir::Value& value);

// Each Add returns an index into the table.
class Tables {
 public:
  explicit Tables(Lowered& lowered) : lowered_(lowered) {}

  const schema::Program& program() const { return lowered_.program; }

  int AddKernel(const codegen::Launch& launch);
  int AddLaunch(schema::LaunchInfo info, schema::LaunchDetails details);
  int AddMessage(const std::string& text);
  // A constant, in the type and order of its storage.
  int AddWeight(const ir::Value& value);
  int AddWeight(const codegen::Packed& packed);

 private:
  // The source's data, its storage's type and order, and the name of a packed form.
  using WeightKey = std::tuple<const ir::Constant*, DType, std::vector<int>, std::string>;

  const std::string& AddSource(const codegen::Launch& launch);
  int AddWeight(const ir::Value& source, const std::string& form, ir::ConstantPtr stored);

  Lowered& lowered_;
  std::map<std::string, std::string> entry_of_source_;
  std::map<WeightKey, int> weights_;
};

}  // namespace hvm::lower
