#include "nn/folder_files.h"

#include <set>

#include "core/safetensors_io.h"
#include "nn/config_file.h"

namespace stretto::nn {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> shards_of(const fs::path& index) {
  return read_config(index, [&](const Config& config) {
    std::set<fs::path> shards;
    for (const Config& shard : config.at("weight_map")) {
      const fs::path name = shard.get<std::string>();
      require<UsageError>(!name.has_parent_path(), "the shard {} lies outside the folder",
                          in_quotes(name.string()));
      shards.insert(index.parent_path() / name);
    }
    require<UsageError>(!shards.empty(), "it lists no tensor");
    return std::vector(shards.begin(), shards.end());
  });
}

bool was_saved_by_a_trainer(const fs::path& weights) {
  File file(weights, "rb");
  const ByteSource source{
      [&](void* destination, int64_t bytes) { return file.read_some(destination, bytes); },
      file.size()};
  return read_safetensors(source, weights.string(), SafetensorsPart::metadata)
      .metadata.contains("stretto.format_version");
}

std::vector<std::string> class_names_in(const Config& config) {
  const Config listed =
      config.value("label_names", config.value("id2label", config.value("labels", Config())));
  std::vector<std::string> names(listed.size());
  bool are_placeholders = true;
  for (size_t i = 0; i < names.size(); ++i) {
    const Config& name = listed.is_array() ? listed[i] : listed.at(std::to_string(i));
    names[i] = name.is_string() ? name.get<std::string>() : name.dump();
    are_placeholders = are_placeholders && names[i] == fmt::format("LABEL_{}", i);
  }
  return are_placeholders ? std::vector<std::string>() : names;
}

}  // namespace

std::vector<fs::path> weights_files(const fs::path& path) {
  const fs::path given = expand_home(path);
  std::error_code ignored;
  if (!fs::is_directory(given, ignored))
    return given.string().ends_with(".index.json") ? shards_of(given) : std::vector{given};
  // A run gives its weights both names. Whichever has been replaced since is the newer.
  const fs::path ours = given / weights_file_names.back();
  const fs::path theirs = given / weights_file_names.front();
  if (is_file(ours) && is_file(theirs) && was_saved_by_a_trainer(theirs)) return {ours};
  for (const char* name : weights_file_names) {
    if (is_file(given / name)) return weights_files(given / name);
  }
  if (is_file(given / "pytorch_model.bin")) return {given / "pytorch_model.bin"};  // It says more.
  fail<UsageError>(
      "{} is a directory without model.safetensors or weights.safetensors; as the weights, name a "
      "checkpoint, such as its checkpoints/latest-rank0.safetensors",
      path.string());
}

bool has_config(const fs::path& folder) { return !folder.empty() && is_file(folder / config_name); }

bool has_changed_layers(const fs::path& folder) {
  return has_config(folder) && read_config(folder / config_name, [](const Config& config) {
           const Config name = config.value("model_type", config.value("architecture", Config()));
           return name.is_string() && name.get<std::string>().starts_with(changed_layers_prefix);
         });
}

bool describes_model(const fs::path& folder) {
  return has_config(folder) && read_config(folder / config_name, [](const Config& config) {
           return config.contains("model_type") || config.contains("architecture") ||
                  config.contains("hidden_size");
         });
}

std::vector<std::string> read_class_names(const fs::path& folder) {
  if (!has_config(folder)) return {};
  return read_config(folder / config_name, class_names_in);
}

}  // namespace stretto::nn
