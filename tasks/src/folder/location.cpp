#include "folder/location.h"

#include <algorithm>

#include <ranges>

#include "architectures/sentence_files.h"
#include "core/check.h"
#include "folder/peft.h"
#include "generation/sampling.h"
#include "io/hub.h"
#include "io/uri.h"
#include "nn/folder_files.h"
#include "runtime/launching.h"
#include "stretto/io/object_store.h"
#include "tasks/models.h"

namespace stretto::tasks {
namespace {

namespace fs = std::filesystem;

std::string without_query(const std::string& uri) { return uri.substr(0, uri.find('?')); }

/// The query is kept. A whole host or bucket has no parent, and gives an empty URI.
std::string parent_of_uri(const std::string& uri) {
  const std::string plain = without_query(uri);
  const size_t slash = plain.rfind('/');
  return slash < plain.find("://") + 3 ? "" : plain.substr(0, slash) + uri.substr(plain.size());
}

std::string file_name_of_uri(const std::string& uri) {
  const std::string plain = without_query(uri);
  return plain.substr(plain.rfind('/') + 1);
}

/// A signed URL opens nothing but its own object, so a refusal counts as absence.
bool is_in_store(const std::string& uri, const std::string& name) try {
  return !uri.empty() && data::ObjectStore(uri).size(name).has_value();
} catch (const UsageError&) {
  return false;
}

/// The URI itself, unless it is a folder's.
std::string weights_at(const std::string& uri) {
  if (file_name_of_uri(uri).find(".safetensors") != std::string::npos) return uri;
  for (const char* name : nn::weights_file_names) {
    // A server that gives one file for any path has no folder there.
    if (is_in_store(uri, name))
      return is_in_store(uri, "no-such-file") ? uri : data::uri_below(uri, name);
  }
  return uri;
}

fs::path directory_on_disk(const fs::path& weights, const Registry& registry) {
  std::error_code ignored;
  if (weights.empty() || !fs::exists(weights, ignored)) return {};
  fs::path own = fs::is_directory(weights, ignored) ? weights : fs::absolute(weights).parent_path();
  const auto is_run = [&](const fs::path& folder) {
    return fs::is_regular_file(folder / run_config_name, ignored);
  };
  if (nn::has_config(own) || is_run(own) || tokenizer_format_in(own, registry)) return own;
  return own != weights && is_run(own / "..") ? own.parent_path() : "";
}

std::vector<std::string> describing_files(const Registry& registry) {
  std::vector<std::string> names = tokenizer_file_names(registry);
  names.insert(names.begin(), {nn::config_name, run_config_name});
  return names;
}

/// `fetch` returns whether the folder has the file.
template <class Fetch>
void fetch_further_files(const Fetch& fetch) {
  for (const char* name : {"preprocessor_config.json", generation_config_name}) fetch(name);
  if (!fetch(sentence_files[0])) return;
  for (const char* name : sentence_files | std::views::drop(1)) fetch(name);
}

/// Returns the folder in the cache. The weights come last, and only when they are asked for.
fs::path fetch_description(data::HubModel& model, const Registry& registry) {
  for (const std::string& name : describing_files(registry)) {
    if (name != run_config_name) model.fetch(name);
  }
  fetch_further_files([&](const char* name) { return model.fetch(name); });
  return model.folder();
}

std::vector<fs::path> fetch_weights(data::HubModel& model, const std::string& name) {
  // Before hours of downloading. Ranks may shard it, and learn their share only as they build it.
  if (model.fetch(nn::config_name) && !is_one_of_ranks()) check_decoder_fits(model.folder());
  const auto* found = std::ranges::find_if(nn::weights_file_names,
                                           [&](const char* file) { return model.fetch(file); });
  require<UsageError>(found != nn::weights_file_names.end(),
                      "{} has no weights in safetensors, or they are not in the cache", name);
  std::vector<fs::path> files = nn::weights_files(model.folder() / *found);
  for (const fs::path& file : files)
    require<UsageError>(model.fetch(file.filename()), "{} lacks its shard {}", name,
                        in_quotes(file.filename().string()));
  return files;
}

}  // namespace

FolderLocation::FolderLocation(std::string path) : path_(std::move(path)) {
  if (data::names_hub_model(path_)) hub_.emplace(path_);
  if (data::is_uri(path_)) path_ = weights_at(path_);
}

bool FolderLocation::fetch(const std::string& uri, const std::string& name) {
  constexpr int64_t largest = int64_t{256} << 20;
  if (!is_in_store(uri, name)) return false;
  if (!copy_) copy_.emplace();
  write_file(copy_->path() / name, data::ObjectStore(uri).read(name, largest));
  return true;
}

fs::path FolderLocation::fetch_directory(const Registry& registry) {
  std::vector<std::string> names = describing_files(registry);
  std::string uri = parent_of_uri(path_);
  const auto has = [&](const std::string& name) { return is_in_store(uri, name); };
  if (std::ranges::none_of(names, has)) {
    uri = uri.empty() ? "" : parent_of_uri(uri);
    if (!has(run_config_name)) return {};
  }
  for (const std::string& name : names) fetch(uri, name);
  fetch_further_files([&](const char* name) { return fetch(uri, name); });
  return copy();
}

std::string FolderLocation::lasting_path() const {
  if (hub_) return fmt::format("{}@{}", path_.substr(0, path_.find('@')), hub_->commit());
  if (data::is_uri(path_)) return data::without_secrets(path_) == path_ ? path_ : "";
  return fs::absolute(expand_home(path_)).lexically_normal().string();
}

fs::path FolderLocation::adapter_folder() {
  if (hub_)
    return !hub_->fetch(nn::config_name) && hub_->fetch(adapter_config_name) ? hub_->folder() : "";
  if (path_.empty() || data::is_uri(path_)) return {};
  const fs::path given = fs::absolute(expand_home(path_));
  const fs::path folder = given.filename() == adapter_weights_name ? given.parent_path() : given;
  std::error_code ignored;
  const bool has_adapter = fs::is_regular_file(folder / adapter_config_name, ignored);
  return has_adapter && !fs::exists(given / nn::weights_file_names.front(), ignored) ? folder : "";
}

std::vector<std::string> FolderLocation::weight_files() {
  if (const fs::path folder = adapter_folder(); !folder.empty()) {
    if (hub_) hub_->fetch(adapter_weights_name);
    return {folder / adapter_weights_name};
  }
  if (!data::is_uri(path_)) {
    const std::vector<fs::path> files =
        hub_ ? fetch_weights(*hub_, path_) : nn::weights_files(path_);
    return {files.begin(), files.end()};
  }
  const std::string name = file_name_of_uri(path_);
  const std::string uri = parent_of_uri(path_);
  if (!name.ends_with(".index.json") || !fetch(uri, name)) return {path_};
  std::vector<std::string> shards;
  for (const fs::path& shard : nn::weights_files(copy() / name))
    shards.push_back(data::uri_below(uri, shard.filename().string()));
  return shards;
}

const fs::path& FolderLocation::directory(const Registry& registry) {
  if (!directory_) {
    directory_ = hub_                  ? fetch_description(*hub_, registry)
                 : data::is_uri(path_) ? fetch_directory(registry)
                                       : directory_on_disk(expand_home(path_), registry);
  }
  return *directory_;
}

}  // namespace stretto::tasks
