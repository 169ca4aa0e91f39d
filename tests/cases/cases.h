// The one table of small graphs that every device must get right.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "tests/cases/oracle.h"

namespace hvm::cases {

using Fill = std::function<double(const oracle::Index& at, std::mt19937& random)>;
Fill Normal(double mean, double deviation);

struct Operand {
  ir::Shape shape;
  Fill fill = Normal(0, 1);
  bool constant = false;
  std::optional<DType> dtype;  // If it is not the case's.
};

using Values = std::vector<ir::Value*>;
using Arrays = std::vector<oracle::Array>;
using Sizes = std::map<std::string, int64_t>;  // By symbol.

struct Case {
  std::string name;
  std::vector<DType> dtypes;  // It is tried in each.
  std::vector<Operand> operands;
  std::vector<Sizes> sizes;
  std::function<ir::Value*(const Values&)> build;
  std::function<oracle::Array(const Arrays&)> expect;
};

std::vector<Case> AllCases();
// Throws if there is none of that name.
Case FindCase(const std::string& name);

}  // namespace hvm::cases
