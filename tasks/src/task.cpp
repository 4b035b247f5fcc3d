#include "stretto/tasks/task.h"

#include "core/check.h"
#include "core/text.h"
#include "tasks/models.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

class TaskModel : public nn::Model {
 public:
  TaskModel(const nn::ModulePtr& network, TaskPtr task)
      : network_(add_module("", network)), task_(std::move(task)) {}

  const nn::ModulePtr& network() const { return network_.get(); }
  const TaskPtr& given_task() const { return task_; }

  Tensor forward(const Tensor& x) override { return network_(x); }
  Tensor forward_batch(const Batch& batch) override { return named_outputs(batch).main; }
  nn::Outputs named_outputs(const Batch& batch) override {
    nn::Model* model = inner_model();
    return model != nullptr ? (*model)(batch) : nn::Outputs{network_(batch.inputs)};
  }

  Tensor loss(const Tensor& outputs, const Batch& batch) override {
    require<UsageError>(task_ != nullptr, "the model has no task, and so no loss; give it one");
    return task_->loss(outputs, batch);
  }
  Tensor loss_weight(const Batch& batch) const override {
    const Tensor weight = task_ ? task_->loss_weight(batch) : Tensor();
    return weight.defined() ? weight : nn::Model::loss_weight(batch);
  }

  std::optional<std::string> classifier_head() const override {
    if (!task_ || !task_->has_classes()) return std::nullopt;
    return head();
  }

  std::optional<std::string> head() const override {
    if (inner_model() != nullptr && inner_model()->head()) return inner_model()->head();
    return task_ && task_->has_classes() ? nn::classifier(network())->head() : std::nullopt;
  }

  bool compares_samples() const override {
    return inner_model() != nullptr && inner_model()->compares_samples();
  }
  StateDict adapt_weights(StateDict weights) const override {
    return network_->adapt_weights(std::move(weights));
  }
  void check_config(const std::filesystem::path& folder) const override {
    network_->check_config(folder);
  }

 private:
  nn::Model* inner_model() const { return dynamic_cast<nn::Model*>(network().get()); }

  nn::Child network_;
  TaskPtr task_;
};

}  // namespace

nn::ModelPtr model_for(const nn::ModulePtr& network, TaskPtr task) {
  require<UsageError>(network != nullptr, "model_for: the network is null");
  const auto* wrapped = dynamic_cast<const TaskModel*>(network.get());
  const auto model = std::make_shared<TaskModel>(wrapped != nullptr ? wrapped->network() : network,
                                                 std::move(task));
  model->metadata() = network->metadata();
  return model;
}

const nn::Module& network_of(const nn::Model& model) {
  const auto* wrapped = dynamic_cast<const TaskModel*>(&model);
  if (wrapped == nullptr) return model;
  return *wrapped->network();
}

TaskPtr task_of(const nn::Model& model) {
  if (const auto* wrapped = dynamic_cast<const TaskModel*>(&model)) return wrapped->given_task();
  const std::string name = model.task();
  if (name.empty()) return nullptr;
  const Registry registry = builtin_registry();
  const std::optional<Component> task = registry.tasks.find(name);
  if (!task) {
    fail<UsageError>(
        "the model names the task {}, and Stretto has {}; give it any other with tasks::model_for",
        in_quotes(name), join(registry.tasks.names()));
  }
  return make<TaskPtr>(*task);
}

}  // namespace stretto::tasks
