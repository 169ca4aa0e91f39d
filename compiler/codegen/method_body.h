// Turns expressions into the statements of one method, which works on several lanes at once. What
// is the same in every lane is computed once. There are no branches: what an If does not take is
// computed too, with its loads predicated off, so that a thread's loads can all be in flight.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/parameters.h"
#include "compiler/ir/expr.h"

namespace hvm::codegen {

// The offset of lane 0, if the lanes at `offset` are one aligned vector of `dtype`.
std::optional<ir::Dim> VectorStart(const ir::Dim& offset, const ir::Dim& lane, int lanes,
                                   DType dtype);

// If `call` compares indices, and comes out the same in all the lanes, that test without the lane.
std::optional<ir::Expr> InAnyLane(const ir::ExprNode& call, const ir::Dim& lane, int lanes);

class MethodBody {
 public:
  // A C++ expression. One that is `varying` mentions the lane, `l`.
  struct Code {
    std::string text;
    bool varying = false;
  };

  // `lane` is a variable below `lanes`, or 0 if there is one lane.
  MethodBody(Parameters& parameters, ir::Dim lane, int lanes);

  const std::string& text() const { return text_; }

  void Name(const ir::Dim& variable, Code code);
  Code Emit(const ir::Expr& expr);
  Code Emit(const ir::Dim& index);
  // The name of a Pack that holds `code` in each lane.
  std::string Pack(DType dtype, const std::string& code);
  void Store(const fusion::Store& store);
  // Fails the run if `element` of `value`, which `group` computes, overflows its storage.
  void CheckOverflow(const ir::Expr& element, const ir::Value& value, const fusion::Group& group);

  void Line(const std::string& line);
  // Lines between these are indented, and their names are forgotten afterwards.
  void Open(const std::string& line);
  void Close(const std::string& line);

 private:
  struct Scope {
    std::map<const ir::ExprNode*, std::pair<ir::Expr, Code>> exprs;
    std::map<std::string, Code> statements;
    Code predicate;  // Empty if loads are unconditional.
  };

  Code Define(const std::string& type, const Code& code);
  Code Remember(const std::string& key, const std::function<Code()>& emit);
  std::string NewName();
  Code EmitAtom(const ir::AtomPtr& atom);
  Code EmitNew(const ir::Expr& expr);
  Code EmitWhen(const Code& condition, const ir::Expr& expr);
  // What `emit` makes, with its loads made only where `condition` holds.
  Code Where(const Code& condition, const std::function<Code()>& emit);
  Code EmitCall(const ir::ExprNode& call, bool may_contract);
  Code EmitLoad(const ir::ExprNode& load);
  Code EmitReduce(const ir::ExprNode& reduce);
  Code EmitBind(const ir::ExprNode& bind);
  std::optional<std::string> VectorAt(const ir::Dim& offset, DType dtype);

  Parameters& parameters_;
  ir::Dim lane_;
  int lanes_;
  // A model's multiply and add round separately, as in sqrt(mean(x * x) - mean(x) * mean(x)), which
  // an FMA could make NaN. They may be contracted only where the result is rounded to two bytes.
  bool contracts_;
  std::map<ir::Dim, Code, ir::DimOrder> variables_;
  std::vector<Scope> scopes_;
  std::string text_;
  int depth_ = 2;
  int names_ = 0;
};

// The C++ literal, exact.
std::string RealText(double value, DType dtype);

}  // namespace hvm::codegen
