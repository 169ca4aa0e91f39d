// Parses JSON that comes from outside into Boost.JSON's tree, whose objects keep their keys in
// order.
#pragma once

#include <boost/json/value.hpp>
#include <string_view>

#include "absl/status/statusor.h"
#include "schema/base/json_events.h"

namespace hvm {

// Refuses text that is malformed or exceeds `limits`, in a sentence about `what`. A number becomes
// a 64-bit integer if it is written as one and fits, and otherwise the nearest double. Of two equal
// keys the last gives the value. Throws only std::bad_alloc.
absl::StatusOr<boost::json::value> ParseJsonText(std::string_view text, std::string_view what,
                                                 const JsonLimits& limits = {});

}  // namespace hvm
