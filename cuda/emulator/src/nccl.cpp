#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <set>
#include <thread>

#include "core/memory/host_copy.h"
#include "core/memory/storage.h"
#include "internals.h"

// NCCL's collectives between threads, each with a GPU of its own. A call stays in progress until
// every rank has made it, as one that connects to its peers does, and only then is its work queued.
namespace stretto::emulator {
namespace {

struct CollectiveCall {
  std::string name;
  const void* sent;
  void* received;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;
  cudaStream_t stream;

  std::string text() const {
    return fmt::format("{} of {} elements of type {}, with op {} and root {}", name, count,
                       static_cast<int>(type), static_cast<int>(op), root);
  }
};

struct Clique {
  std::vector<ncclComm_t> members;  // Null until they join, and once they have been aborted.
  int joined = 0;
};

}  // namespace
}  // namespace stretto::emulator

// NOLINTNEXTLINE(readability-identifier-naming): the name is NCCL's.
struct ncclComm {
  std::shared_ptr<stretto::emulator::Clique> clique;
  int rank;
  int device;
  ncclResult_t state = ncclInProgress;
  std::optional<stretto::emulator::CollectiveCall> call{};
  bool is_finalizing = false;
};

namespace stretto::emulator {
namespace {

using Calls = std::vector<CollectiveCall>;

ncclResult_t reject_call(const std::string& rule) {
  violation("NCCL: " + rule);
  return ncclInvalidUsage;
}

DType element_type(ncclDataType_t type) {
  return std::map<ncclDataType_t, DType>{
      {ncclUint8, DType::uint8},      {ncclInt32, DType::int32},     {ncclInt64, DType::int64},
      {ncclFloat16, DType::float16},  {ncclFloat32, DType::float32}, {ncclFloat64, DType::float64},
      {ncclBfloat16, DType::bfloat16}}
      .at(type);
}

/// In elements, of what is sent and of what is received.
std::pair<int64_t, int64_t> sizes_of(const CollectiveCall& call, int64_t ranks) {
  const auto count = static_cast<int64_t>(call.count);
  return {call.name == "ncclReduceScatter" ? count * ranks : count,
          call.name == "ncclAllGather" ? count * ranks : count};
}

Tensor elements_at(const void* address, int64_t count, DType dtype) {
  return {
      std::make_shared<Storage>(const_cast<void*>(address), count * size_of(dtype), [](void*) {}),
      dtype,
      {count},
      {1}};
}

Tensor reduction_of(const Calls& calls, int64_t count, DType dtype) {
  std::vector<double> result = elements_at(calls[0].sent, count, dtype).to_vector<double>();
  for (size_t rank = 1; rank < calls.size(); ++rank) {
    std::ranges::transform(
        result, elements_at(calls[rank].sent, count, dtype).to_vector<double>(), result.begin(),
        [op = calls[0].op](double a, double b) {
          return op == ncclSum ? a + b : op == ncclMin ? std::min(a, b) : std::max(a, b);
        });
  }
  Tensor narrowed = Tensor::on_host({count}, dtype);
  host_copy(tensor(result), narrowed);
  return narrowed;
}

void carry_out(const Calls& calls) {
  const CollectiveCall& first = calls[0];
  const DType dtype = element_type(first.type);
  const size_t bytes = first.count * size_of(dtype);
  const bool only_copies = first.name == "ncclAllGather" || first.name == "ncclBroadcast";
  const Tensor reduced =
      only_copies ? Tensor() : reduction_of(calls, sizes_of(first, std::ssize(calls)).first, dtype);
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    auto* received = static_cast<std::byte*>(calls[rank].received);
    if (first.name == "ncclAllGather") {
      for (size_t from = 0; from < calls.size(); ++from)
        std::memmove(received + from * bytes, calls[from].sent, bytes);
    } else if (only_copies) {
      std::memmove(received, calls[first.root].sent, bytes);
    } else if (first.name != "ncclReduce" || std::cmp_equal(rank, first.root)) {
      const size_t offset = first.name == "ncclReduceScatter" ? rank * bytes : 0;
      std::memcpy(received, reduced.storage()->data() + offset, bytes);
    }
  }
}

/// Makes each of `waiting` wait for what `stream` has now.
void hold_back(const Calls& waiting, cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, stream);
  for (const CollectiveCall& call : waiting) cudaStreamWaitEvent(call.stream, event, 0);
  cudaEventDestroy(event);
}

/// Notes the memory that a rank's part uses, exactly: other streams may work on the rest of a
/// tensor.
ncclResult_t claim_memory(const CollectiveCall& call, int64_t ranks) {
  const auto [sent, received] = sizes_of(call, ranks);
  const int64_t size = size_of(element_type(call.type));
  Work work{.name = call.name, .run = [] {}, .knows_its_spans = true};
  for (const Pointer& pointer :
       {Pointer{call.sent, sent * size, size}, Pointer{call.received, received * size, size}}) {
    if (const auto wrong = find_block(pointer, work.blocks))
      return reject_call(call.name + " was given " + *wrong);
    work.spans.push_back(span_of(pointer));
  }
  return enqueue(call.stream, std::move(work)) == cudaSuccess ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t queue_on_all(const Clique& clique) {
  Calls calls;
  for (ncclComm_t member : clique.members) {
    auto& call = member->call;
    if (call) calls.push_back(std::move(*call));
    call.reset();
  }
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    if (calls[rank].text() != calls[0].text())
      return reject_call(fmt::format("the calls are out of order: rank 0 made {}, and rank {} {}",
                                     calls[0].text(), rank, calls[rank].text()));
  }
  const auto on_each_gpu = [&](const auto& action) {
    const int own_device = current_device();
    for (size_t rank = calls.size(); rank-- > 0;) {
      cudaSetDevice(clique.members[rank]->device);
      action(rank, calls[rank]);
    }
    cudaSetDevice(own_device);
  };
  ncclResult_t status = ncclSuccess;
  on_each_gpu([&](size_t rank, const CollectiveCall& call) {
    status = std::max(status, claim_memory(call, std::ssize(calls)));
    if (rank > 0) return hold_back({calls[0]}, call.stream);
    if (status != ncclSuccess) return;
    enqueue(call.stream, {call.name, {}, [calls] { carry_out(calls); }});
    hold_back(calls, call.stream);
  });
  ++activity().collectives;
  return status;
}

ncclResult_t make_call(ncclComm_t comm, const CollectiveCall& call) {
  const auto held = lock();
  if (comm->state != ncclSuccess)
    return reject_call(call.name + " came while the communicator was busy, or had failed");
  if (comm->device != current_device()) return reject_call(call.name + " came for another GPU");
  comm->call = call;
  comm->state = ncclInProgress;
  const std::vector<ncclComm_t>& members = comm->clique->members;
  if (std::ranges::all_of(members, [](ncclComm_t one) { return one != nullptr && one->call; })) {
    const ncclResult_t status = queue_on_all(*comm->clique);
    for (ncclComm_t member : members) member->state = status;
  }
  return ncclInProgress;
}

ncclResult_t join_clique(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                         ncclConfig_t* config) {
  const auto held = lock();
  if (config == nullptr || config->blocking != 0)
    return reject_call("a communicator that blocks could not be aborted");
  auto& forming = lasting<std::map<std::string, std::shared_ptr<Clique>>>();
  const std::string name(static_cast<const char*>(id.internal), sizeof(id));
  const std::shared_ptr<Clique> clique =
      forming.try_emplace(name, std::make_shared<Clique>(std::vector<ncclComm_t>(ranks)))
          .first->second;
  for (ncclComm_t member : clique->members) {
    if (member != nullptr && member->device == current_device())
      return reject_call("two ranks have one GPU");
  }
  *comm = clique->members.at(rank) = new ncclComm{clique, rank, current_device()};
  if (++clique->joined < ranks) return ncclInProgress;
  forming.erase(name);
  for (ncclComm_t member : clique->members) {
    if (member != nullptr) member->state = ncclSuccess;
  }
  return ncclInProgress;
}

ncclResult_t state_of(ncclComm_t comm, ncclResult_t* state) {
  const auto held = lock();
  const auto is_leaving = [](ncclComm_t member) {
    return member == nullptr || member->is_finalizing;
  };
  const std::vector<ncclComm_t>& members = comm->clique->members;
  if (comm->is_finalizing && std::ranges::all_of(members, is_leaving)) comm->state = ncclSuccess;
  *state = comm->call && std::ranges::any_of(members, is_leaving) ? ncclRemoteError : comm->state;
  return ncclSuccess;
}

ncclResult_t finalize_member(ncclComm_t comm) {
  const auto held = lock();
  if (comm->state != ncclSuccess)
    return reject_call("ncclCommFinalize came while the communicator was busy");
  comm->is_finalizing = true;
  return comm->state = ncclInProgress;
}

ncclResult_t destroy_member(ncclComm_t comm) {
  const auto held = lock();
  if (!comm->is_finalizing || comm->state != ncclSuccess)
    return reject_call("ncclCommDestroy would block, as the communicator has not been finalized");
  comm->clique->members[comm->rank] = nullptr;
  delete comm;
  ++activity().finalized_communicators;
  return ncclSuccess;
}

// Like NCCL's within one host, it returns only once all ranks have called it.
ncclResult_t abort_member(ncclComm_t comm) {
  const std::shared_ptr<Clique> clique = comm->clique;
  {
    const auto held = lock();
    clique->members[comm->rank] = nullptr;
    delete comm;
    ++activity().aborted_communicators;
  }
  const auto all_have_left = [&] {
    const auto held = lock();
    return std::ranges::all_of(clique->members, std::logical_not());
  };
  while (!all_have_left()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return ncclSuccess;
}

ncclResult_t new_unique_id(ncclUniqueId* id) {
  const auto held = lock();
  static int64_t made = 0;
  *id = {};
  ++made;
  std::memcpy(id, &made, sizeof(made));
  return ncclSuccess;
}

}  // namespace

Symbols nccl_symbols() {
  using Stream = cudaStream_t;
  using Type = ncclDataType_t;
  return {
      {"ncclGetErrorString", as<decltype(ncclGetErrorString)>([](ncclResult_t result) {
         return result == ncclRemoteError ? "a remote process exited" : "invalid usage";
       })},
      {"ncclGetLastError", as<decltype(ncclGetLastError)>([](ncclComm_t) { return "emulated"; })},
      {"ncclGetUniqueId", as<decltype(ncclGetUniqueId)>(new_unique_id)},
      {"ncclCommInitRankConfig", as<decltype(ncclCommInitRankConfig)>(join_clique)},
      {"ncclCommGetAsyncError", as<decltype(ncclCommGetAsyncError)>(state_of)},
      {"ncclCommFinalize", as<decltype(ncclCommFinalize)>(finalize_member)},
      {"ncclCommDestroy", as<decltype(ncclCommDestroy)>(destroy_member)},
      {"ncclCommAbort", as<decltype(ncclCommAbort)>(abort_member)},
      {"ncclAllReduce",
       as<decltype(ncclAllReduce)>([](const void* in, void* out, size_t count, Type type,
                                      ncclRedOp_t op, ncclComm_t comm, Stream stream) {
         return make_call(comm, {"ncclAllReduce", in, out, count, type, op, 0, stream});
       })},
      {"ncclReduce",
       as<decltype(ncclReduce)>([](const void* in, void* out, size_t count, Type type,
                                   ncclRedOp_t op, int root, ncclComm_t comm, Stream stream) {
         return make_call(comm, {"ncclReduce", in, out, count, type, op, root, stream});
       })},
      {"ncclReduceScatter",
       as<decltype(ncclReduceScatter)>([](const void* in, void* out, size_t count, Type type,
                                          ncclRedOp_t op, ncclComm_t comm, Stream stream) {
         return make_call(comm, {"ncclReduceScatter", in, out, count, type, op, 0, stream});
       })},
      {"ncclAllGather", as<decltype(ncclAllGather)>([](const void* in, void* out, size_t count,
                                                       Type type, ncclComm_t comm, Stream stream) {
         return make_call(comm, {"ncclAllGather", in, out, count, type, ncclSum, 0, stream});
       })},
      {"ncclBroadcast",
       as<decltype(ncclBroadcast)>([](const void* in, void* out, size_t count, Type type, int root,
                                      ncclComm_t comm, Stream stream) {
         return make_call(comm, {"ncclBroadcast", in, out, count, type, ncclSum, root, stream});
       })},
  };
}

}  // namespace stretto::emulator
