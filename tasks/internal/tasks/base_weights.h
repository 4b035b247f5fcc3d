#pragma once

#include <optional>
#include <set>
#include <string>

#include "stretto/tasks/inference_method.h"
#include "tasks/loading.h"

// A file of adapters leaves out the frozen weights, and says where they are.
namespace stretto::tasks {

struct BaseWeights {
  static std::optional<BaseWeights> recorded_in(const nn::Metadata& metadata);
  void record_in(nn::Metadata& metadata) const;
  /// Calls `open` with its path; and if that throws, with the place that the environment names. An
  /// error says that `user` needs it.
  void find(const std::string& user, const std::function<void(const std::string&)>& open) const;

  std::string path{};
  std::string digest{};           ///< Of its tensors as they are stored; empty if it is not known.
  std::set<std::string> names{};  ///< Of the model's tensors that have come from there.
};

/// If the checkpoint has a base: reads and checks that, adds its tensors, and records their names.
void add_base_weights(Checkpoint& checkpoint, const std::string& name, const nn::Module& model);
/// Records in what has just been read from `folder` that it can serve as a base, unless it has one
/// itself, could not be found again, or is a run's, whose weights are replaced as that goes on.
void offer_as_base(const ModelFolder& folder, Checkpoint& checkpoint, const nn::Module& model);

/// Gives `weights` the model's own values for the adapters, if they are from before those.
void start_adapters_afresh(const nn::Module& model, const std::vector<InferenceMethodPtr>& methods,
                           StateDict& weights);

}  // namespace stretto::tasks
