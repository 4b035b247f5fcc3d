#include <ranges>

#include "core/check.h"
#include "core/files.h"
#include "io/scratch_file.h"
#include "io/uri.h"
#include "stretto/autograd/ops.h"
#include "stretto/io/object_store.h"
#include "stretto/tasks/predictor.h"
#include "stretto/trainer/callbacks.h"

namespace stretto::callbacks {
namespace {

/// Puts other values into a model's tensors until the end of the scope.
class SwappedWeights {
 public:
  SwappedWeights(const nn::Module& model, const StateDict& weights) {
    const NoGrad no_grad;
    for (const auto& [name, own] : model.state_dict()) {
      const auto other = weights.find(name);
      if (other == weights.end() || other->second.storage() == own.storage()) continue;
      originals_.emplace_back(own, clone(own));
      copy_(own, other->second);
    }
  }
  SwappedWeights(const SwappedWeights&) = delete;
  SwappedWeights& operator=(const SwappedWeights&) = delete;

  // Backwards, since a shared tensor comes twice.
  ~SwappedWeights() noexcept(false) {
    const NoGrad no_grad;
    for (const auto& [weight, original] : originals_ | std::views::reverse) copy_(weight, original);
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> originals_;
};

class ExportForInference : public Callback {
 public:
  explicit ExportForInference(const ExportForInferenceOptions& options)
      : options_(checked("export_for_inference", options)) {
    require<UsageError>(
        options.save_format == "onnx",
        "export_for_inference: the save_format must be onnx; TorchScript needs PyTorch");
    data::require_path("export_for_inference: the save_path", options.save_path);
  }

  std::string name() const override { return "ExportForInferenceCallback"; }
  std::string obstacle_to_sharding(const State& /*state*/) const override {
    return "it needs the whole model; run stretto export afterwards";
  }
  bool uses(Event event) const override { return event == Event::fit_start; }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    if (state.communicator->rank() != 0) return;
    const ScratchDirectory scratch;
    write(state, scratch.path() / "trial.onnx");
  }

  void after_fit(State& state, const StateDict& weights) override {
    if (state.communicator->rank() != 0) return;
    const SwappedWeights swapped(*state.model, weights);
    if (!data::is_uri(options_.save_path))
      return write(state, state.output_path(options_.save_path));
    const ScratchDirectory scratch;
    write(state, scratch.path() / "model.onnx", false);
    data::ObjectStore(options_.save_path).upload("", scratch.path() / "model.onnx");
  }

 private:
  void write(const State& state, const std::filesystem::path& path,
             std::optional<bool> external_data = std::nullopt) const {
    const bool evaluates = !state.evaluators.empty();
    Batch example = options_.sample_input;
    if (!example.inputs.defined()) {
      const data::Loader& source =
          evaluates ? *state.evaluators[0].dataloader : *state.train_dataloader;
      data::LoaderOptions two = source.options();
      two.batch_size = 2;
      two.num_workers = 0;
      two.drop_last = false;
      example = data::loader(source.dataset(), two)->batch(0, 0);
    }
    const nn::ModeScope modes(*state.model);
    Predictor({.model = state.model,
               .data_spec = evaluates ? state.evaluators[0].data_spec : state.train_data_spec,
               .device = state.device,
               .precision = Precision::fp32})
        .export_onnx(path, example,
                     {.input_names = options_.input_names,
                      .output_names = options_.output_names,
                      .external_data = external_data});
  }

  ExportForInferenceOptions options_;
};

}  // namespace

std::vector<Option> ExportForInferenceOptions::describe() {
  return {
      {"save_format", save_format, "Only onnx"},
      {"save_path", save_path, "A file, from the run directory"},
      {"input_names", input_names, "By default input, or for text input_ids and attention_mask"},
      {"output_names", output_names, "By default output, and the model's named outputs"}};
}

CallbackPtr export_for_inference(const ExportForInferenceOptions& options) {
  return std::make_shared<ExportForInference>(options);
}

}  // namespace stretto::callbacks
