#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stretto/trainer/callback.h"

#pragma GCC visibility push(default)

namespace stretto {

struct PredictorOptions {
  nn::ModelPtr model{};  ///< It becomes the predictor's: nothing else may train or change it.
  /// Weights, a checkpoint or a run directory. With neither this nor the next, the model's own
  /// stay.
  std::string load_path{};
  /// The bytes of such a file, uncompressed.
  std::optional<std::span<const std::byte>> load_buffer{};
  /// Their surgery is applied, and their `refine_outputs`, as for test-time augmentation. The
  /// surgery of Stretto's own, if the weights record it, needs no mention.
  std::vector<AlgorithmPtr> algorithms{};
  DataSpec data_spec{};                  ///< For its `device_transforms`.
  std::optional<Device> device{};        ///< By default the best one.
  std::optional<Precision> precision{};  ///< By default the device's.
};

/// A trained model in evaluation mode, which any number of threads may call at once.
class Predictor {
 public:
  explicit Predictor(const PredictorOptions& options);
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// The model's outputs, on the device that the inputs came from. Mixed precision gives float32.
  Tensor operator()(const Tensor& inputs) const;
  Tensor operator()(const Batch& batch) const;

  /// Copies in those of a model with the same layers, as `nn::load_state_dict` does. Calls that are
  /// under way finish first, so each sees the old weights or the new, whole. On a GPU that holds
  /// for threads that share a stream, as they do by default, and for calls with inputs from the
  /// host.
  void set_weights(const StateDict& weights);

  /// By label, if the weights record them.
  const std::vector<std::string>& class_names() const;
  Device device() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
