// The C interface of libhvm, which runs compiled .hvm models. hvm.hpp wraps it for C++.
//
// Errors. A function that can fail returns NULL on success, or an error that the caller frees. Its
// results are then unset and its handles remain usable. The library never aborts, prints or throws.
//
// Structs begin with their own size so that later versions can add fields. Zero a struct, set
// `struct_size` to its sizeof, then fill in what you need; zero is every option's default.
//
// Handles may be freed in any order, and every hvm_*_free accepts NULL. A function that can fail
// refuses a NULL handle; any other needs a real one.
//
// A forked child may go on using a model on the CPU, and tensors in host memory. Any other handle
// that it inherits gives HVM_ERROR_INVALID_ARGUMENT, and freeing it does nothing.
//
// An .hvm file holds native code: load only files that you would trust as a shared library.
#ifndef HVM_HVM_H_
#define HVM_HVM_H_

// IWYU pragma: begin_exports
#include "hvm/base.h"
#include "hvm/encoder.h"
#include "hvm/executor.h"
#include "hvm/generator.h"
#include "hvm/model.h"
#include "hvm/request.h"
// IWYU pragma: end_exports

#endif  // HVM_HVM_H_
