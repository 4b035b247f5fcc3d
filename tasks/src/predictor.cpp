#include "stretto/tasks/predictor.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <shared_mutex>

#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/token_batch.h"
#include "export/onnx_model.h"
#include "inference.h"
#include "nn/saved_weights.h"
#include "stretto/autograd/autocast.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/weights.h"
#include "stretto/runtime/devices.h"
#include "tasks/base_weights.h"
#include "tasks/surgery.h"

namespace stretto {
namespace {

/// New layers draw their first weights, which must not change the caller's random numbers.
class SeparateGenerator {
 public:
  SeparateGenerator() = default;
  SeparateGenerator(const SeparateGenerator&) = delete;
  SeparateGenerator& operator=(const SeparateGenerator&) = delete;
  ~SeparateGenerator() { default_generator() = callers_; }

 private:
  Generator callers_ = std::exchange(default_generator(), Generator(0));
};

nn::ModelPtr model_to_predict_with(const PredictorOptions& options,
                                   const std::optional<tasks::ModelFolder>& folder) {
  if (const auto model = std::dynamic_pointer_cast<nn::Model>(options.model)) return model;
  if (options.model) return tasks::model_for(options.model, nullptr);
  if (!folder) fail<UsageError>("Predictor: there is no model; give one, or a folder as load_path");
  // Random weights would only be overwritten, unless some may be missing or surgery reads them.
  std::optional<nn::SkipInit> skip;
  if (options.load_strict && options.algorithms.empty() && !nn::records_surgery(folder->metadata()))
    skip.emplace();
  return folder->make_model();
}

}  // namespace

struct Predictor::Impl {
  explicit Impl(const PredictorOptions& options)
      : data_spec(options.data_spec), registry(options.registry), methods(options.algorithms) {
    require<UsageError>(options.load_path.empty() || !options.load_buffer,
                        "give load_path or load_buffer, not both");
    require<UsageError>(std::ranges::count(methods, nullptr) == 0,
                        "Predictor: an algorithm is null");
    const SeparateGenerator generator;
    setup.device = options.device ? *options.device : best_device();
    setup.precision = resolve_precision(options.precision, setup.device);
    if (!options.load_path.empty()) folder.emplace(options.load_path, options.registry);
    setup.model = model_to_predict_with(options, folder);
    task = tasks::task_of(*setup.model);

    std::ranges::stable_sort(methods, {}, &tasks::InferenceMethod::position);
    for (const auto stage : {tasks::SetupStage::init, tasks::SetupStage::before_load}) {
      for (const auto& method : methods) method->set_up_model(stage, setup);
    }
    class_names = nn::recorded_classes(setup.model->metadata());
    while_doing("loading the weights", [&] {
      if (folder) load(tasks::read_weights(*folder, *setup.model, {.maps_file = true}), options);
      if (options.load_buffer) load(tasks::read_weights(*options.load_buffer), options);
    });
    tasks::record_surgeries(*setup.model, methods);
    setup.model->to(setup.device);
    for (const auto& method : methods | std::views::reverse)
      method->set_up_model(tasks::SetupStage::after_load, setup);
    setup.model->to(setup.device);
    setup.model->eval();
    inference = std::make_unique<tasks::Inference>(setup.model, setup.device);
  }

  void load(const tasks::SavedFile& file, const PredictorOptions& options) {
    const nn::Metadata& saved = file.checkpoint.metadata;
    tasks::apply_surgeries(tasks::missing_surgeries(saved, *setup.model, methods,
                                                    options.load_exclude_algorithms, file.name),
                           setup, methods);
    StateDict weights = model_tensors(file.checkpoint);
    tasks::start_adapters_afresh(*setup.model, methods, weights);
    nn::copy_state(*setup.model, tasks::checked_tensors(*setup.model, weights, options.load_strict,
                                                        file.name, tasks::mismatch_advice));
    class_names = nn::recorded_classes(saved);
    nn::record_classes(class_names, setup.model->metadata());
  }

  nn::Outputs run(const Batch& batch) {
    const Autocast autocast(narrow_type(setup.precision));

    const FixedWeights::Scope packing = inference->scope();
    nn::Outputs outputs = (*inference)(batch);

    for (const auto& method : methods)
      outputs.main = method->refine_outputs(*setup.model, batch, outputs.main);
    return outputs;
  }

  DataSpec data_spec;
  tasks::Registry registry;
  tasks::Methods methods;  // Their layers may refer to them.
  tasks::ModelSetup setup;
  std::optional<tasks::ModelFolder> folder;
  std::unique_ptr<tasks::Inference> inference;
  tasks::TaskPtr task;
  std::vector<std::string> class_names;
  std::shared_mutex weights_mutex;
  // Held while waiting for the other, or else a steady flow of calls would keep new weights out.
  std::mutex turnstile;
};

Predictor::Predictor(const PredictorOptions& options) : impl_(std::make_unique<Impl>(options)) {
  synchronize(device());
}

Predictor::Predictor(Predictor&& other) noexcept = default;
Predictor& Predictor::operator=(Predictor&& other) noexcept = default;
Predictor::~Predictor() = default;

Tensor Predictor::operator()(const Tensor& inputs) const {
  require<UsageError>(inputs.defined(), "Predictor: the inputs are undefined");
  return (*this)(Batch{.inputs = inputs});
}

Tensor Predictor::operator()(const Batch& batch) const {
  Tensor outputs = named_outputs(batch).main;
  require<UsageError>(outputs.defined(),
                      "Predictor: the model has no main output; call named_outputs");
  return outputs;
}

nn::Outputs Predictor::named_outputs(const Batch& batch) const {
  const Precision precision = impl_->setup.precision;
  const NoGrad no_grad;
  KernelPolicy policy = kernel_policy();
  policy.tf32 = precision == Precision::tf32;
  const KernelPolicyScope scope(policy);

  Batch moved = batch.map([&](const Tensor& part) { return to(part, device()); });
  if (const auto& transform = impl_->data_spec.device_transforms)
    moved = transform(std::move(moved), device());

  std::unique_lock turn(impl_->turnstile);
  const std::shared_lock reading(impl_->weights_mutex);
  turn.unlock();
  const Device callers = batch.inputs.defined() ? batch.inputs.device() : Device::cpu();
  return impl_->run(moved).map([&](const Tensor& x) {
    return to(x.dtype() == narrow_type(precision) ? to(x, DType::float32) : x, callers);
  });
}

tasks::Prediction Predictor::predict(const std::string& input, int64_t top) const {
  require<UsageError>(impl_->task != nullptr,
                      "Predictor: the model names no task; give it one with tasks::model_for");
  const Batch batch = cut_to_longest(folder().prepare({input}));
  return impl_->task->predict(select((*this)(batch), 0, 0), {.input = input,
                                                             .prepared = select(batch.inputs, 0, 0),
                                                             .tokenizer = folder().tokenizer(),
                                                             .class_names = class_names(),
                                                             .top = top});
}

void Predictor::export_onnx(const std::filesystem::path& path, const Batch& example,
                            const OnnxOptions& options) const {
  tasks::write_onnx({*this, *model(), impl_->folder, impl_->registry}, example, path, options);
}

void Predictor::set_weights(const StateDict& weights) {
  const std::scoped_lock turn(impl_->turnstile);
  const std::scoped_lock writing(impl_->weights_mutex);
  // First, in case loading fails halfway.
  impl_->inference = std::make_unique<tasks::Inference>(model(), device());
  nn::load_state_dict(*impl_->setup.model, weights);
  synchronize(device());
}

const tasks::ModelFolder& Predictor::folder() const {
  const std::optional<tasks::ModelFolder>& folder = impl_->folder;
  if (!folder) fail<UsageError>("Predictor: there is no model folder, as there is no load_path");
  return *folder;
}

const std::vector<std::string>& Predictor::class_names() const { return impl_->class_names; }
tasks::TaskPtr Predictor::task() const { return impl_->task; }
const nn::ModelPtr& Predictor::model() const { return impl_->setup.model; }
Device Predictor::device() const { return impl_->setup.device; }

}  // namespace stretto
