#include "schema/base/json.h"

#include <boost/json/value_stack.hpp>

#include "schema/base/status.h"

namespace hvm {
namespace {

class TreeBuilder final : public JsonEvents {
 public:
  TreeBuilder() { stack_.reset(); }

  void Null() override { stack_.push_null(); }
  void Bool(bool truth) override { stack_.push_bool(truth); }
  void Integer(int64_t integer) override { stack_.push_int64(integer); }
  void Unsigned(uint64_t integer) override { stack_.push_uint64(integer); }
  void Number(double nearest, std::string_view) override { stack_.push_double(nearest); }
  void String(std::string_view text) override { stack_.push_string(text); }
  void Key(std::string_view text) override { stack_.push_key(text); }
  void Array(size_t items) override { stack_.push_array(items); }
  void Object(size_t members) override { stack_.push_object(members); }

  boost::json::value Release() { return stack_.release(); }

 private:
  boost::json::value_stack stack_;
};

}  // namespace

absl::StatusOr<boost::json::value> ParseJsonText(std::string_view text, std::string_view what,
                                                 const JsonLimits& limits) {
  TreeBuilder builder;
  HVM_RETURN_IF_ERROR(ReadJsonEvents(text, what, limits, builder));
  return builder.Release();
}

}  // namespace hvm
