// fork copies memory, but no thread and no CUDA context. A child that used them would hang.
#pragma once

#include <unistd.h>

#include "absl/status/status.h"
#include "vm/errors.h"

namespace hvm::vm {

// The process in which an object was made.
class HomeProcess {
 public:
  bool is_current() const { return getpid() == id_; }

  // `what` names the object, as in "executor".
  absl::Status Check(const char* what) const {
    if (is_current()) return absl::OkStatus();
    return Invalid("this ", what, " was made before a fork, and works only in process ", id_,
                   "; make another in this process or, for a GPU, start the process by exec");
  }

 private:
  pid_t id_ = getpid();
};

}  // namespace hvm::vm
