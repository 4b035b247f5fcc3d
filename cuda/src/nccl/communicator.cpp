#include <array>
#include <bit>
#include <set>

#include "capture.h"
#include "core/check.h"
#include "cuda/backend.h"
#include "devices.h"
#include "nccl/connection.h"
#include "status.h"

namespace stretto::cuda {
namespace nccl {
namespace {

ncclResult_t call_for(const Collective& collective, ncclComm_t ranks, cudaStream_t stream) {
  const auto& [kind, input, output, reduction, root] = collective;
  const ncclDataType_t type = std::array{ncclUint8,   ncclUint8,    ncclInt32,   ncclInt64,
                                         ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64}
                                  .at(static_cast<size_t>(input.dtype()));
  const ncclRedOp_t op = std::array{ncclSum, ncclMin, ncclMax}.at(static_cast<size_t>(reduction));
  const void* sent = input.raw_data();
  void* received = output.mutable_raw_data();
  const auto count = static_cast<size_t>(std::min(input.numel(), output.numel()));
  switch (kind) {
    case Collective::Kind::all_reduce:
      return api().all_reduce(sent, received, count, type, op, ranks, stream);
    case Collective::Kind::reduce:
      return api().reduce(sent, received, count, type, op, root, ranks, stream);
    case Collective::Kind::reduce_scatter:
      return api().reduce_scatter(sent, received, count, type, op, ranks, stream);
    case Collective::Kind::all_gather:
      return api().all_gather(sent, received, count, type, ranks, stream);
    default: return api().broadcast(sent, received, count, type, root, ranks, stream);
  }
}

/// It holds the tensors until their stream has been told to wait, so that their memory is not
/// handed out again too soon.
class QueuedCollective : public PendingCollective {
 public:
  QueuedCollective(Collective collective, std::shared_ptr<const Event> end, Stream origin)
      : collective_(std::move(collective)), end_(std::move(end)), origin_(origin) {}
  QueuedCollective(const QueuedCollective&) = delete;
  QueuedCollective& operator=(const QueuedCollective&) = delete;

  ~QueuedCollective() override {
    try {
      if (!origin_waits_) end_->precede(origin_);
    } catch (const Error& error) {
      warn("{}", error.what());
    }
  }

  void wait() override {
    const Stream stream = current_stream(origin_.device);
    end_->precede(stream);
    origin_waits_ |= stream.handle == origin_.handle;
  }

 private:
  Collective collective_;
  std::shared_ptr<const Event> end_;
  Stream origin_;
  bool origin_waits_ = false;
};

/// Tensors on its GPU go through NCCL, on a stream that runs beside the computation.
class NcclCommunicator : public CommunicatorWrapper {
 public:
  NcclCommunicator(Device device, const CommunicatorPtr& hosts)
      : CommunicatorWrapper(hosts),
        stream_(numbered_stream(device, collective_stream)),
        connection_(device, *hosts, hosts->timeout()) {}

  bool serves(Device device) const override {
    return device == stream_.device || inner().serves(device);
  }
  void set_timeout(double seconds) override {
    CommunicatorWrapper::set_timeout(seconds);
    connection_.set_timeout(seconds);
    for (const auto& part : parts_) part->set_timeout(seconds);
  }
  bool abort(const std::exception& reason) override {
    abort_connections(reason.what());
    return inner().abort(reason);
  }

  // All share one stream, so their collectives run in the same order on every GPU.
  CommunicatorPtr split(int color) override {
    return parts_.emplace_back(
        std::make_shared<NcclCommunicator>(stream_.device, inner().split(color)));
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    Capture::forbid("a collective");
    connection_.throw_any_failure();
    if (collective.input.device() != stream_.device) return inner().start(collective);
    const Stream origin = current_stream(stream_.device);
    Event(origin).precede(stream_);
    auto end = connection_.queue(name_of(collective.kind), stream_, [&](ncclComm_t ranks) {
      return call_for(collective, ranks, native(stream_));
    });
    return std::make_unique<QueuedCollective>(collective, std::move(end), origin);
  }

 private:
  void abort_connections(const char* reason) {
    connection_.abort(reason);
    for (const auto& part : parts_) part->abort_connections(reason);
  }

  Stream stream_;
  Connection connection_;
  std::vector<std::shared_ptr<NcclCommunicator>> parts_;
};

/// By their identities, since a launcher may show each rank its own GPU as number 0.
void check_own_gpus(Device device, Communicator& hosts) {
  const auto identity = std::bit_cast<std::array<int64_t, 2>>(properties(device).uuid);
  const int64_t node = hosts.ranks().node_rank;
  const std::vector<int64_t> all = gathered(hosts, {node, identity[0], identity[1]});
  std::set<std::pair<int64_t, int64_t>> gpus;
  size_t ranks = 0;
  for (size_t i = 0; i < all.size(); i += 3) {
    if (all[i] != node) continue;
    gpus.emplace(all[i + 1], all[i + 2]);
    ++ranks;
  }
  require<UsageError>(gpus.size() == ranks,
                      "{} ranks on this host have {} GPU{} among them, and each needs its own; "
                      "start fewer, or use the CPU",
                      ranks, gpus.size(), gpus.size() == 1 ? "" : "s");
}

}  // namespace
}  // namespace nccl

CommunicatorPtr nccl_communicator(Device device, const CommunicatorPtr& hosts) {
  nccl::check_own_gpus(device, *hosts);
  return std::make_shared<nccl::NcclCommunicator>(device, hosts);
}

}  // namespace stretto::cuda
