#pragma once

#include <memory>

#include "core/collectives.h"
#include "sharding/residency.h"
#include "stretto/nn/module.h"

namespace stretto::distributed {

/// The parameters that some ranks have sharded together. Their storages own it. Every rank must
/// make each call that changes it.
class ShardedModel : public std::enable_shared_from_this<ShardedModel> {
 public:
  ShardedModel(const CommunicatorPtr& ranks, CountOrAuto replicas);

  // These give null for a tensor that is not sharded.
  static std::shared_ptr<ShardedModel> owner_of(const Tensor& x);
  static ShardedParameterPtr parameter_of(const Tensor& x);

  /// Goes on with another communicator for the same ranks, such as one for GPUs.
  void connect(const CommunicatorPtr& ranks, CountOrAuto replicas);
  /// Keeps this rank's rows of a parameter, and frees the rest.
  void adopt(const Tensor& parameter);
  /// The same, for one whose values have moved from `previous`.
  void adopt_in_place_of(ShardedParameter& previous, const Tensor& parameter);
  /// Has each block's matrices gathered together, and all vectors once for a whole pass.
  void group_by_blocks(const nn::Module& model);
  /// Gives every replica the first one's values.
  void broadcast_to_replicas();

  Residency residency;

 private:
  int64_t add_group(std::vector<ShardedParameterPtr> members, bool stays);
  void forget_dropped_parameters();

  int64_t groups_made_ = 0;
};

/// While a rank waits for the others in one of its collectives, it sends them the rows that they
/// ask for.
class ServingCommunicator : public CommunicatorWrapper {
 public:
  explicit ServingCommunicator(std::shared_ptr<ShardedModel> model)
      : CommunicatorWrapper(model->residency.mesh.all), model_(std::move(model)) {}

  const std::shared_ptr<ShardedModel>& model() const { return model_; }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    model_->residency.meet();
    return inner().start(collective);
  }

 private:
  std::shared_ptr<ShardedModel> model_;
};

}  // namespace stretto::distributed
