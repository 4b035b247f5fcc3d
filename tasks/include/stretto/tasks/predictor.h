#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stretto/program/onnx.h"
#include "stretto/tasks/data_spec.h"
#include "stretto/tasks/inference_method.h"
#include "stretto/tasks/model_folder.h"

#pragma GCC visibility push(default)

namespace stretto {

struct PredictorOptions {
  /// Any module. It becomes the predictor's: nothing else may train or change it. By default it is
  /// the one that the model folder at `load_path` describes.
  nn::ModulePtr model{};
  /// A model folder, a run directory, a checkpoint or a file of weights. With neither this nor
  /// `load_buffer`, the model keeps the weights that it has.
  std::string load_path{};
  /// The bytes of such a file, uncompressed.
  std::optional<std::span<const std::byte>> load_buffer{};
  /// Their surgery and their `refine_outputs` are applied, as for test-time augmentation. Stretto's
  /// own surgery needs no mention if the weights record it.
  std::vector<tasks::InferenceMethodPtr> algorithms{};
  DataSpec data_spec{};                  ///< For its `device_transforms`.
  std::optional<Device> device{};        ///< By default the best one.
  std::optional<Precision> precision{};  ///< By default the device's.

  bool load_strict = true;  ///< Tensors that are missing or unexpected are errors.
  std::vector<std::string> load_exclude_algorithms{};    ///< Recorded surgery to leave out.
  tasks::Registry registry = tasks::builtin_registry();  ///< What the folder may name.
};

/// A trained model in evaluation mode, which any number of threads may call at once.
///
///     const Predictor predictor({.load_path = "runs/pets"});
///     std::cout << predictor.predict("cat.jpg").to_json();
class Predictor {
 public:
  explicit Predictor(const PredictorOptions& options);
  Predictor(Predictor&& other) noexcept;
  Predictor& operator=(Predictor&& other) noexcept;
  ~Predictor();

  /// The model's outputs, on the device that the inputs came from. Mixed precision gives float32.
  Tensor operator()(const Tensor& inputs) const;
  Tensor operator()(const Batch& batch) const;
  /// The same, for a model that gives several.
  nn::Outputs named_outputs(const Batch& batch) const;

  /// The task's answer for an image file or a text, which the model folder prepares.
  tasks::Prediction predict(const std::string& input, int64_t top = 5) const;

  /// Writes what `named_outputs` computes as an ONNX model, with the class names and the
  /// preprocessing in its metadata. The batch size is dynamic, and so is the length of a text. A
  /// model folder, or one of Stretto's models for text, needs no `example`.
  void export_onnx(const std::filesystem::path& path, const Batch& example = {},
                   const OnnxOptions& options = {}) const;

  /// Copies in the weights of a model with the same layers, as `nn::load_state_dict` does. Calls
  /// that are under way finish first, so each sees either the old weights or the new. On a GPU that
  /// holds for threads that share a stream, as they do by default, and for inputs from the host.
  void set_weights(const StateDict& weights);

  /// The one at `load_path`. Without that, it is a UsageError.
  const tasks::ModelFolder& folder() const;
  /// By label, if the weights record them.
  const std::vector<std::string>& class_names() const;
  /// Null if the model names none.
  tasks::TaskPtr task() const;
  Device device() const;

 private:
  friend class TextGenerator;
  const nn::ModelPtr& model() const;

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stretto

#pragma GCC visibility pop
