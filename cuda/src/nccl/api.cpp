#include "nccl/api.h"

#include "platform.h"

namespace stretto::cuda::nccl {

const Api& api() {
  static const Api functions = [] {
    const auto load = []<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(
          platform::find_symbol("libnccl.so.2", "NCCL 2.14 or later", name));
    };
    Api all{};
    load(all.error_string, "ncclGetErrorString");
    load(all.last_error, "ncclGetLastError");
    load(all.get_unique_id, "ncclGetUniqueId");
    load(all.init_rank, "ncclCommInitRankConfig");
    load(all.get_state, "ncclCommGetAsyncError");
    load(all.finalize, "ncclCommFinalize");
    load(all.destroy, "ncclCommDestroy");
    load(all.abort, "ncclCommAbort");
    load(all.all_reduce, "ncclAllReduce");
    load(all.reduce, "ncclReduce");
    load(all.reduce_scatter, "ncclReduceScatter");
    load(all.all_gather, "ncclAllGather");
    load(all.broadcast, "ncclBroadcast");
    return all;
  }();
  return functions;
}

}  // namespace stretto::cuda::nccl
