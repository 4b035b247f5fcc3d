#pragma once

#include <optional>

#include "stretto/tasks/model_folder.h"

// Finds a model's parts in a registry and a folder. ModelFolder and recipes share these.
namespace stretto::tasks {

Architecture& architecture_of(const Component& model);
/// The last that recognizes the folder's config.json, so a program's own come before Stretto's.
std::optional<Component> architecture_in(const ModelFolder& folder, const Registry& registry);
/// The model itself, or the one of its family that has the task's head.
Component model_for_task(const Component& own, const std::string& task, const Registry& registry);
/// What `model_for` has wrapped; or else the model itself.
const nn::Module& network_of(const nn::Model& model);

/// Builds a network. If `task` is another than its own, it gets that one's loss, and its weights
/// will record that.
nn::ModelPtr make_model(const Component& model, const std::optional<Component>& task,
                        const Context& context);
/// The task that `make_model` has recorded, or that the folder's "problem_type" names, if any.
std::optional<Component> recorded_task(const nn::Metadata& metadata,
                                       const std::filesystem::path& folder,
                                       const Registry& registry);
void write_problem_type(const std::filesystem::path& folder, const std::string& task);
/// The task that the folder names, or else the one that its architecture and its head are for.
std::string task_name_of(const ModelFolder& folder, const Registry& registry);
/// That of a run's recipe, or of the config.json with its values.
Component architecture_with_values(const ModelFolder& folder, const Registry& registry);

/// The last of the registry's formats that finds its tokenizer in `folder`.
std::optional<Component> tokenizer_format_in(const std::filesystem::path& folder,
                                             const Registry& registry);
/// The files that any of them reads.
std::vector<std::string> tokenizer_file_names(const Registry& registry);

/// Refuses a language model whose parameters, at so many bytes each, would not fit in this
/// machine's memory. It passes any other.
void check_decoder_fits(const std::filesystem::path& folder, int bytes_each = sizeof(float));
/// That of the model that a run started from, in `source`; or else one that names the token which
/// ends a text.
void write_generation_config(const std::filesystem::path& folder,
                             const std::filesystem::path& source, const data::Tokenizer& tokenizer);

/// The classes of weights that Stretto did not save, which config.json names or implies.
std::vector<std::string> published_class_names(const std::filesystem::path& folder);
/// Empty if the folder has no config.json that describes a model.
ModelConfig config_of(const ModelFolder& folder, const Component& model);
/// What the labels of a text model mean. A head whose outputs have no names gets LABEL_0 and so on.
std::vector<std::string> label_names(const ModelFolder& folder, const Component& model,
                                     const std::optional<Component>& task);
/// The most tokens that the folder's model and tokenizer take, if they have a limit.
std::optional<int64_t> max_tokens_of(const ModelFolder& folder, const ModelConfig& config);

}  // namespace stretto::tasks
