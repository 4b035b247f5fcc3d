#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stretto/core/communicator.h"
#include "stretto/core/kernels/optimizer.h"
#include "stretto/core/safetensors.h"
#include "stretto/core/tensor.h"
#include "stretto/optim/schedulers.h"
#include "stretto/optim/update_rule.h"

#pragma GCC visibility push(default)

namespace stretto::optim {

class [[gnu::visibility("hidden")]] FlatState;

using NamedParameters = std::vector<std::pair<std::string, Tensor>>;

struct ParameterGroup {
  std::vector<Tensor> parameters{};
  UpdateRule rule{};
  Scheduler scheduler{};  ///< Takes the place of the trainer's, for this group.
};

/// How the ranks of a job share an optimizer's work.
struct DistributionOptions {
  CommunicatorPtr communicator = single_rank();  ///< It must serve the parameters' device.
  /// With 1, each rank keeps the state of its own shard of the parameters, and updates that. With
  /// 2 it also keeps only that shard of the averaged gradients, so that `grad()` is undefined.
  /// With 3 the parameters are sharded too, and the communicator is `distributed::shard`'s.

  int64_t zero_stage = 0;
  double bucket_mib = 25;       ///< Gradients are sent in pieces of about this size,
  bool reduce_in_bf16 = false;  ///< and in half the bytes.

  friend bool operator==(const DistributionOptions&, const DistributionOptions&) = default;
};

/// Updates all its parameters, which share one type and device, in a single kernel launch. Only
/// Muon needs more.
class Optimizer {
 public:
  explicit Optimizer(std::vector<ParameterGroup> groups);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  ~Optimizer();

  /// Parameters without a gradient are left alone, and do not decay.
  void step();
  /// Guards the next step, also one made through a scaler. The step changes nothing if `loss` is
  /// not finite or, without a scaler, if a gradient is not. All later guarded steps are then
  /// skipped too. The check runs on the device, so the host need not wait.
  void guard_step(const Tensor& loss);
  /// Why guarded steps are being skipped: a kernels::HaltCause on the device. Fill it with 0 to
  /// resume them.
  Tensor halt();
  void zero_grad() const;
  /// Scales the gradients down, if need be, so that their joint L2 norm is at most `max_norm`.
  /// Returns that norm as it was. Gradients that are not finite are left for a scaler to find.
  Tensor clip_grad_norm(double max_norm);

  // The next two are defined by the module `distributed`.

  /// Makes it one of a job's optimizers, which have the same parameters and values on every rank.
  /// All ranks must then make the same calls.
  void distribute(const DistributionOptions& options);
  /// Replaces each gradient with its mean over the ranks, where none counts as zero. Given a
  /// `loss`, it runs that backward pass too, and sends gradients while later ones are being
  /// computed.
  void average_gradients(const Tensor& loss = {});

  const DistributionOptions& distribution() const { return distribution_; }
  const std::vector<ParameterGroup>& groups() const { return groups_; }
  double lr(size_t group = 0) const;
  void set_lr(double lr, size_t group = 0);
  /// Sets each group's rate to its initial one times the factor from its own scheduler, or else
  /// from `scheduler`. A group with neither keeps its rate.
  void schedule(const Scheduler& scheduler, const ScheduleClock& clock);

  /// For each parameter, group by group, views of what is kept for it under PyTorch's names:
  /// "step", "momentum_buffer", "exp_avg" and so on. Writing to them changes the state. Under ZeRO
  /// a rank has only some rows of some parameters, from the one that "first_row" gives.
  std::vector<StateDict> parameter_states();

  /// Updates the groups after surgery, given the model's parameters before and after. Removed
  /// parameters are dropped. A new one starts without state, in the group of the most similar old
  /// one: first by being a matrix or not, then by the last part of its name, then by the longest
  /// common prefix.
  void follow_surgery(const NamedParameters& before, const NamedParameters& after);

  struct Flat {
    Tensor weights;
    Tensor gradients;  ///< Zero where there is none.
  };
  /// All parameters and all gradients as two vectors in one order, with gaps of zeros. Writing to
  /// them changes the originals. At ZeRO's stage 2, every rank then has all gradients until
  /// `zero_grad`. At stage 3, they have only this rank's rows.
  Flat flat();
  /// Call this after writing to `flat().weights`. It holds only a copy of a parameter that is part
  /// of a larger tensor, or that lies in the host program's memory.
  void write_back_weights() const;

  /// Moves parameters, gradients and state into flat buffers, unless they are there already.
  /// Handles and views follow, but raw pointers do not. A parameter that is part of a larger
  /// tensor, or whose memory the host program shares, stays where it is, and each step copies it in
  /// and out. `step` does this when it must.
  void pack();

 private:
  friend class LossScaler;

  void step(const kernels::LossScaling& scaling);
  void repack();
  void finish_muon_steps(const Tensor& was_taken, bool writes_narrow) const;
  std::vector<Tensor> all_parameters() const;
  size_t checked_group(size_t group) const;

  std::vector<ParameterGroup> groups_;
  std::shared_ptr<std::vector<double>> rates_;  // A graph with a step in it reads them too.
  DistributionOptions distribution_;
  std::unique_ptr<FlatState> flat_;
  std::unique_ptr<FlatState> (*make_flat_)(const Optimizer&) = nullptr;  // Set by `distribute`.
  Tensor guarding_loss_;
  Tensor halt_;
};

using OptimizerPtr = std::shared_ptr<Optimizer>;

OptimizerPtr optimizer(std::vector<ParameterGroup> groups);

/// Writes the state and the learning rates to a safetensors file. Under ZeRO, where a rank has only
/// a part of the state, it is an error; the trainer's checkpoints hold that.
void save_optimizer(Optimizer& optimizer, const std::filesystem::path& path);
/// Into an optimizer with the same rules and parameters. On an error it has changed nothing.
void load_optimizer(Optimizer& optimizer, const std::filesystem::path& path);

// One group each. The first two are Composer's, and the next five PyTorch's.
OptimizerPtr decoupled_sgdw(std::vector<Tensor> parameters,
                            const DecoupledSgdwOptions& options = {});
OptimizerPtr decoupled_adamw(std::vector<Tensor> parameters,
                             const DecoupledAdamwOptions& options = {});
OptimizerPtr sgd(std::vector<Tensor> parameters, const SgdOptions& options = {});
OptimizerPtr adam(std::vector<Tensor> parameters, const AdamOptions& options = {});
OptimizerPtr adamw(std::vector<Tensor> parameters, const AdamwOptions& options = {});
OptimizerPtr radam(std::vector<Tensor> parameters, const RadamOptions& options = {});
OptimizerPtr rmsprop(std::vector<Tensor> parameters, const RmspropOptions& options = {});
OptimizerPtr muon(std::vector<Tensor> parameters, const MuonOptions& options = {});

}  // namespace stretto::optim

#pragma GCC visibility pop
