#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

// The layout that DLPack 1 fixes, for distributions whose header is older.
#ifndef DLPACK_FLAG_BITMASK_READ_ONLY
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif
