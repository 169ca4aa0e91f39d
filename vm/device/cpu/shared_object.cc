#include "vm/device/cpu/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <span>

#include "vm/errors.h"

namespace hvm::vm::cpu {

absl::StatusOr<std::unique_ptr<SharedObject>> SharedObject::Load(std::string_view image) {
  std::unique_ptr<SharedObject> object(new SharedObject);
  object->file_ = Descriptor(memfd_create("hvm-kernels", MFD_CLOEXEC));
  if (!object->file_.valid() || !object->file_.WriteAt(0, std::as_bytes(std::span(image)))) {
    return absl::InternalError("cannot make a memory file for the CPU kernels: " + ErrnoText());
  }
  object->handle_ = dlopen(object->path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (object->handle_ == nullptr) {
    return Unsupported("cannot load the CPU kernels (", dlerror(),
                       "); compile the model on this machine");
  }
  return object;
}

SharedObject::~SharedObject() {
  if (handle_ == nullptr) return;
  dlclose(handle_);
  // The linker never unloads an object with unique symbols, so its number must stay taken.
  if (dlopen(path().c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) file_.Release();
}

void* SharedObject::Find(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()); }

std::string SharedObject::path() const { return absl::StrCat("/proc/self/fd/", file_.get()); }

}  // namespace hvm::vm::cpu
