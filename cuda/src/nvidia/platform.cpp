#include "platform.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include "core/check.h"

namespace stretto::cuda::platform {

void* load_library(const std::string& library) {
  for (const char* directory : {"", STRETTO_CUDA_LIBRARY_DIR "/", STRETTO_CUDNN_LIBRARY_DIR "/",
                                STRETTO_NCCL_LIBRARY_DIR "/"}) {
    if (void* handle = dlopen((directory + library).c_str(), RTLD_LAZY)) return handle;
  }
  return nullptr;
}

void* find_symbol(const std::string& library, const std::string& package, const char* symbol) {
  void* handle = load_library(library);
  // The reason that helps is the one from the library path.
  if (handle == nullptr) handle = dlopen(library.c_str(), RTLD_LAZY);
  if (handle == nullptr)
    fail("cannot load {} ({}); install {}, or add its directory to LD_LIBRARY_PATH", library,
         dlerror(), package);
  void* address = dlsym(handle, symbol);
  require(address != nullptr, "{} has no function {}; install {}", library, symbol, package);
  return address;
}

void note_allocated(void* /*block*/, int64_t /*bytes*/, Stream /*stream*/) {}
void note_released(void* /*block*/) {}

void push_range(const char* name) { nvtxRangePushA(name); }
void pop_range() { nvtxRangePop(); }

}  // namespace stretto::cuda::platform
