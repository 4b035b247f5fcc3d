#pragma once

#include <memory>

#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "stretto/core/communicator.h"

namespace stretto::recipes::commands {

/// What one rank sends, if collectives go round a ring.
struct Traffic {
  int64_t collectives = 0;
  double bytes = 0;
  double bytes_between_replicas = 0;
};

/// Stands for the first of some ranks that all do the same, and counts what its GPU would send.
class CountingRanks : public Communicator {
 public:
  CountingRanks(int count, int replicas, std::shared_ptr<Traffic> traffic,
                bool joins_replicas = false)
      : Communicator({0, count, 0, count}),
        replicas_(replicas),
        traffic_(std::move(traffic)),
        joins_replicas_(joins_replicas) {}

  bool serves(Device /*device*/) const override { return true; }

  /// A mesh asks for its row, and then for its column.
  CommunicatorPtr split(int /*color*/) override {
    const bool is_column = splits_++ % 2 == 1;
    return std::make_shared<CountingRanks>(is_column ? replicas_ : world_size() / replicas_, 1,
                                           traffic_, is_column);
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    const auto& [kind, input, output, op, root] = collective;
    if (input.device().is_cpu()) {
      if (kind == Collective::Kind::all_gather) {
        const Shape shape{world_size(), input.numel()};
        host_copy(views::restride(input, shape, {0, 1}),
                  views::restride(output, shape, {input.numel(), 1}));
      }
      return nullptr;
    }
    const auto whole =
        static_cast<double>(std::max(input.numel(), output.numel()) * size_of(input.dtype()));
    const double sent =
        whole * (world_size() - 1) / world_size() * (kind == Collective::Kind::all_reduce ? 2 : 1);
    ++traffic_->collectives;
    traffic_->bytes += sent;
    if (joins_replicas_) traffic_->bytes_between_replicas += sent;
    return nullptr;
  }

 private:
  int replicas_;
  std::shared_ptr<Traffic> traffic_;
  bool joins_replicas_;
  int splits_ = 0;
};

}  // namespace stretto::recipes::commands
