#include "stretto/tasks/model_folder.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "folder/location.h"
#include "folder/peft.h"
#include "folder/run_config.h"
#include "io/uri.h"
#include "nn/config_file.h"
#include "nn/folder_files.h"
#include "nn/saved_weights.h"
#include "stretto/data/vision.h"
#include "tasks/input_settings.h"
#include "tasks/loading.h"
#include "tasks/models.h"
#include "tasks/preprocessing.h"

namespace stretto::tasks {
namespace {

/// timm's ImageNet-1k models name no classes.
bool is_imagenet_model(const std::filesystem::path& folder) {
  return nn::has_config(folder) &&
         nn::read_config(folder / nn::config_name, [](const nn::Config& config) {
           const nn::Config tag =
               config.value("pretrained_cfg", nn::Config::object()).value("tag", nn::Config());
           return config.value("num_classes", 0) == 1000 && !config.contains("label_names") &&
                  tag.is_string() && tag.get<std::string>().find("in1k") != std::string::npos;
         });
}

Component architecture_of_run(const SavedComponent& saved, const Registry& registry) {
  const std::optional<Component> model = registry.models.find(saved.name);
  if (!model) {
    fail<UsageError>("the run's model is {}, which the registry lacks; it has {}",
                     in_quotes(saved.name), join(registry.models.names()));
  }
  for (const auto& [name, texts] : saved.options) {
    require<UsageError>(std::ranges::count(model->options, name, &Option::name) > 0,
                        "the model {} has no option {}", saved.name, in_quotes(name));
  }
  set_values(model->options, saved.options);
  return *model;
}

Component architecture_of_config(const ModelFolder& folder, const Registry& registry) {
  const std::filesystem::path& directory = folder.directory();
  require<UsageError>(nn::describes_model(directory),
                      "no config.json or config.yaml describes the model; give the model itself");
  if (const std::optional<Component> model = architecture_in(folder, registry)) {
    const ModelConfig config = config_of(folder, *model);
    set_values(model->options, config.options);
    set_values(model->options, config.head_options);
    return *model;
  }
  const std::string type = join(config_value(directory, "model_type"));
  fail<UsageError>("the architecture {} is not supported; the registry has {}",
                   in_quotes(type.empty() ? join(config_value(directory, "architecture")) : type),
                   join(registry.models.names()));
}

}  // namespace

struct ModelFolder::Impl {
  Impl(const std::string& path, Registry known) : location(path), registry(std::move(known)) {}

  InputSettings inputs(const ModelFolder& folder) {
    const std::scoped_lock lock(mutex);
    if (!input_settings) input_settings = input_settings_of(folder, registry);
    if (input_settings) return *input_settings;
    fail<UsageError>(
        "{}: {}", folder.name(),
        read_run_config(folder.directory())
            ? "only the run's recipe knows how to prepare its inputs; use recipes::Recipe::of_run"
            : "the folder has neither a tokenizer nor a preprocessing for images");
  }

  std::recursive_mutex mutex;  // For the location, and for what is read only once.
  FolderLocation location;
  std::unique_ptr<FolderLocation> base;  // Of an adapter of PEFT's.
  Registry registry;
  std::optional<data::TokenizerPtr> tokenizer;
  std::optional<InputSettings> input_settings;
};

ModelFolder::ModelFolder(const std::string& path, Registry registry)
    : impl_(std::make_shared<Impl>(path, std::move(registry))) {}

std::string ModelFolder::name() const { return data::without_secrets(impl_->location.path()); }

const std::filesystem::path& ModelFolder::directory() const {
  const std::scoped_lock lock(impl_->mutex);
  if (!impl_->base) {
    const std::filesystem::path adapter = impl_->location.adapter_folder();
    if (adapter.empty()) return impl_->location.directory(impl_->registry);
    base_of_peft_adapter(adapter).find(name(), [&](const std::string& place) {
      auto found = std::make_unique<FolderLocation>(place);
      require<UsageError>(!found->directory(impl_->registry).empty(),
                          "there is no model folder there");
      impl_->base = std::move(found);
    });
  }
  return impl_->base->directory(impl_->registry);
}

std::filesystem::path ModelFolder::tokenizer_directory() const {
  const std::scoped_lock lock(impl_->mutex);
  const std::filesystem::path& own = impl_->location.directory(impl_->registry);
  return own == directory() || tokenizer_format_in(own, impl_->registry) ? own : directory();
}

std::string ModelFolder::lasting_path() const { return impl_->location.lasting_path(); }

std::vector<std::string> ModelFolder::weight_files() const {
  const std::scoped_lock lock(impl_->mutex);
  return impl_->location.weight_files();
}

nn::Metadata ModelFolder::metadata() const { return read_metadata(weight_files().at(0)); }

nn::ModelPtr ModelFolder::make_model() const {
  const nn::Metadata saved = metadata();
  const Component model = architecture_with_values(*this, impl_->registry);
  const std::optional<Component> task = recorded_task(saved, directory(), impl_->registry);
  Context context{.tokenizer = tokenizer(), .model_folder = directory()};
  if (context.tokenizer) context.class_names = label_names(*this, model, task);
  return tasks::make_model(model, task, context);
}

std::vector<std::string> ModelFolder::class_names() const {
  const nn::Metadata saved = metadata();
  return saved.empty() ? published_class_names(directory()) : nn::recorded_classes(saved);
}

data::TokenizerPtr ModelFolder::tokenizer() const {
  const std::scoped_lock lock(impl_->mutex);
  std::optional<data::TokenizerPtr>& loaded = impl_->tokenizer;
  if (!loaded) {
    const std::filesystem::path place = tokenizer_directory();
    const std::optional<Component> format = tokenizer_format_in(place, impl_->registry);
    loaded = format ? make<data::TokenizerFormatPtr>(*format)->load(place) : nullptr;
  }
  return *loaded;
}

std::optional<ImagePreprocessing> ModelFolder::image_preprocessing() const {
  return directory().empty() ? std::nullopt : read_image_preprocessing(directory());
}

Batch ModelFolder::prepare(const std::vector<std::string>& inputs) const {
  require<UsageError>(!inputs.empty(), "there is nothing to predict: name an input");
  return whole_batch(prepared_inputs(inputs, impl_->inputs(*this)));
}

Component architecture_with_values(const ModelFolder& folder, const Registry& registry) {
  const std::optional<RunConfig> run = read_run_config(folder.directory());
  Component model;
  naming_source(folder.name(), [&] {
    model =
        run ? architecture_of_run(run->model, registry) : architecture_of_config(folder, registry);
  });
  return model;
}

std::optional<Component> architecture_in(const ModelFolder& folder, const Registry& registry) {
  const std::vector<Component> models = registry.models.components();
  for (const Component& model : models | std::views::reverse) {
    if (architecture_of(model).recognizes(folder.directory())) return model;
  }
  return std::nullopt;
}

std::string task_name_of(const ModelFolder& folder, const Registry& registry) {
  if (const auto task = recorded_task(folder.metadata(), folder.directory(), registry))
    return task->info.name;
  const Component model = architecture_with_values(folder, registry);
  if (model.info.is_language_model) return "causal_language_modeling";
  if (model.info.tasks.size() == 1) return model.info.tasks[0];
  const std::optional<int64_t> outputs = config_of(folder, model).num_outputs;
  return outputs == 0 ? "embedding" : outputs == 1 ? "regression" : "classification";
}

std::vector<std::string> published_class_names(const std::filesystem::path& folder) {
  return is_imagenet_model(folder) ? data::imagenet_classes() : nn::read_class_names(folder);
}

}  // namespace stretto::tasks
