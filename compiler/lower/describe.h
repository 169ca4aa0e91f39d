// What a file says of each launch, for the people and tools that look inside it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/lower/lower.h"
#include "schema/program.h"

namespace hvm::lower {

struct Description {
  schema::LaunchInfo info;
  schema::LaunchDetails details;
};

class Describer {
 public:
  explicit Describer(const Step& step);

  // All but the kernel's index. `previous` is the origin of the launch before it in `variant`, and
  // `origins` has that of each argument. Either may be empty.
  Description Describe(const codegen::Variant& variant, const codegen::Launch& launch,
                       const std::string& previous, const std::vector<std::string>& origins);

 private:
  // The 2 of x2, for each value that the group reads or computes.
  using Numbers = std::map<const ir::Value*, int>;

  const Step& step_;
  Description shared_;
  std::map<Numbers, std::string> definitions_;  // Most of a step's launches have the same one.
};

}  // namespace hvm::lower
