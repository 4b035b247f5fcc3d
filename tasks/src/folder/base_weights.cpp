#include "tasks/base_weights.h"

#include <algorithm>

#include "core/safetensors_io.h"
#include "core/text.h"
#include "folder/run_config.h"
#include "io/digests.h"
#include "io/uri.h"
#include "nn/saved_weights.h"

namespace stretto::tasks {
namespace {

constexpr const char* base_variable = "STRETTO_BASE_MODEL";

std::string digest_of_tensors(const Checkpoint& checkpoint) {
  std::string digests;
  for (const auto& [name, tensor] : model_tensors(checkpoint)) {
    digests.append(name).append(data::hex_digest("xxh3_64", bytes_of(packed_on_host(tensor))));
    release_mapped_pages(tensor);
  }
  return data::hex_digest("xxh3_64", digests);
}

}  // namespace

std::optional<BaseWeights> BaseWeights::recorded_in(const nn::Metadata& metadata) {
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  if (!metadata.contains("base/path")) return std::nullopt;
  const std::vector<std::string> names = split(text("base/names"), '\n');
  return BaseWeights{text("base/path"), text("base/digest"), {names.begin(), names.end()}};
}

void BaseWeights::record_in(nn::Metadata& metadata) const {
  metadata["base/path"] = path;
  metadata["base/digest"] = digest;
  if (!names.empty()) metadata["base/names"] = join({names.begin(), names.end()}, "\n");
}

void BaseWeights::find(const std::string& user,
                       const std::function<void(const std::string&)>& open) const {
  const std::string elsewhere = environment(base_variable);
  std::string failure;
  for (const std::string& place : {path, elsewhere}) {
    if (place.empty()) continue;
    try {
      return open(place);
    } catch (const UsageError& error) {
      failure = error.what();
    }
    if (place == path && !elsewhere.empty())
      inform("the base of {} is taken from {}", user, base_variable);
  }
  fail<UsageError>(
      "{} holds only what was trained, and needs the model {}: {}\nIf that has moved, set {} to "
      "where it is now",
      user, on_one_line(data::without_secrets(path)), failure, base_variable);
}

void add_base_weights(Checkpoint& checkpoint, const std::string& name, const nn::Module& model) {
  std::optional<BaseWeights> base = BaseWeights::recorded_in(checkpoint.metadata);
  if (!base) return;
  SavedFile file;
  BaseWeights(*base).find(name, [&](const std::string& place) {
    const ModelFolder folder(place);
    file = read_own_weights(folder, model, {.maps_file = true});
    const std::string digest = digest_of_tensors(file.checkpoint);
    require<UsageError>(base->digest.empty() || base->digest == digest,
                        "the weights at {} are others", folder.name());
    *base = {folder.lasting_path(), digest};
  });
  for (const auto& [key, tensor] : nn::unwrapped(model_tensors(file.checkpoint), model)) {
    if (checkpoint.tensors.emplace("model/" + percent_encoded(key, "/"), tensor).second)
      base->names.insert(key);
  }
  if (base->path.empty()) *base = {};  // What is saved from here on must then be whole.
  checkpoint.metadata.erase("base/names");
  base->record_in(checkpoint.metadata);
}

void offer_as_base(const ModelFolder& folder, Checkpoint& checkpoint, const nn::Module& model) {
  if (BaseWeights::recorded_in(checkpoint.metadata) || folder.lasting_path().empty() ||
      checkpoint.metadata.contains("file/resumes") || read_run_config(folder.directory()))
    return;
  BaseWeights base{folder.lasting_path(), digest_of_tensors(checkpoint)};
  for (const auto& [name, tensor] : nn::unwrapped(model_tensors(checkpoint), model))
    base.names.insert(name);
  base.record_in(checkpoint.metadata);
}

void start_adapters_afresh(const nn::Module& model, const std::vector<InferenceMethodPtr>& methods,
                           StateDict& weights) {
  for (const InferenceMethodPtr& method : methods) {
    const nn::Named<Tensor> adapters = method->adapter_parameters(model);
    // One that is ignored, as those of a new head are, stands there as the model's own.
    const auto is_saved = [&](const auto& entry) {
      const auto found = weights.find(entry.first);
      return found != weights.end() && found->second.storage() != entry.second.storage();
    };
    if (std::ranges::any_of(adapters, is_saved)) continue;
    for (const auto& [name, parameter] : adapters) weights[name] = parameter.detach();
  }
}

}  // namespace stretto::tasks
