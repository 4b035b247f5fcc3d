#include "stretto/core/communicator.h"

#include "core/check.h"
#include "core/collectives.h"
#include "core/memory/host_copy.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "stretto/core/kernels/backend.h"
#include "stretto/core/kernels/elementwise.h"

namespace stretto {
namespace {

class FinishedCollective : public PendingCollective {
 public:
  void wait() override {}
};

class SingleRank : public Communicator {
 public:
  SingleRank() : Communicator({}) {}

  bool serves(Device /*device*/) const override { return true; }
  void set_timeout(double /*seconds*/) override {}  // All threads share it.
  bool abort(const std::exception& /*reason*/) override { return true; }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    if (collective.input.is(collective.output)) return nullptr;
    const Tensor input = views::flat(collective.input);
    const Tensor output = views::flat(collective.output);
    if (input.device().is_cpu()) {
      host_copy(input, output);
    } else {
      Backend& backend = *input.storage()->backend();
      backend.kernels().run(kernels::Copy{.input = input, .output = output},
                            backend.current_stream(input.device()));
    }
    return nullptr;
  }
};

void check_collective(const Collective& collective, const Communicator& communicator) {
  const auto& [kind, input, output, op, root] = collective;
  const char* name = name_of(kind);
  const int ranks = communicator.world_size();
  require(input.defined() && output.defined(), "{}: a tensor is undefined", name);
  require(input.is_contiguous() && output.is_contiguous(), "{}: a tensor is not contiguous", name);
  require(input.dtype() == output.dtype() && input.device() == output.device(),
          "{}: the input is {} on {}, and the output {} on {}", name, input.dtype(), input.device(),
          output.dtype(), output.device());
  require(communicator.serves(input.device()),
          "{}: this communicator takes no tensors on {}; see communicator_for", name,
          input.device());
  require(root >= 0 && root < ranks, "{}: there is no rank {} among {}", name, root, ranks);
  const bool gathers = kind == Collective::Kind::all_gather;
  if (gathers || kind == Collective::Kind::reduce_scatter) {
    require((gathers ? input : output).numel() * ranks == (gathers ? output : input).numel(),
            "{}: an input of shape {} does not fit an output of shape {} on {} ranks", name,
            input.shape(), output.shape(), ranks);
    require(input.storage() != output.storage(), "{}: the tensors share their memory", name);
  } else {
    require(input.is(output), "{}: it works in place, so the input must be the output", name);
  }
  require(input.dtype() != DType::boolean || gathers || kind == Collective::Kind::broadcast ||
              op != ReduceBy::sum,
          "{}: booleans have no sum; use max or min", name);
}

}  // namespace

Communicator::Communicator(const Ranks& ranks) : ranks_(ranks) {
  require<UsageError>(ranks.rank >= 0 && ranks.rank < ranks.world_size && ranks.local_rank >= 0 &&
                          ranks.local_rank < ranks.local_world_size,
                      "communicator: there is no rank {} of {} that is {} of {} on its host",
                      ranks.rank, ranks.world_size, ranks.local_rank, ranks.local_world_size);
}

std::unique_ptr<PendingCollective> Communicator::start(const Collective& collective) {
  check_collective(collective, *this);
  std::unique_ptr<PendingCollective> pending;
  if (collective.input.numel() > 0) pending = launch(collective);
  return pending ? std::move(pending) : std::make_unique<FinishedCollective>();
}

void Communicator::all_reduce(const Tensor& x, ReduceBy op) {
  start({Collective::Kind::all_reduce, x, x, op})->wait();
}

void Communicator::reduce_scatter(const Tensor& input, const Tensor& output, ReduceBy op) {
  start({Collective::Kind::reduce_scatter, input, output, op})->wait();
}

void Communicator::all_gather(const Tensor& input, const Tensor& output) {
  start({Collective::Kind::all_gather, input, output})->wait();
}

void Communicator::broadcast(const Tensor& x, int root) {
  start({.kind = Collective::Kind::broadcast, .input = x, .output = x, .root = root})->wait();
}

CommunicatorPtr Communicator::split(int /*color*/) {
  fail<UsageError>("replicas of a sharded model need a communicator that overrides split");
}

void Communicator::barrier() { on_any_rank(*this, false); }

CommunicatorPtr single_rank() {
  static const CommunicatorPtr alone = std::make_shared<SingleRank>();
  return alone;
}

}  // namespace stretto
