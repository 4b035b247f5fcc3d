#include "trainer/checkpoint/model_source.h"

#include <cstdlib>

#include "core/check.h"
#include "io/uri.h"
#include "stretto/io/object_store.h"
#include "stretto/nn/model_folder.h"
#include "trainer/checkpoint/store.h"

namespace stretto {
namespace {

namespace fs = std::filesystem;

// Any of the first three makes a folder a model's.
constexpr std::array describing_files{"config.json",
                                      "vocab.txt",
                                      "tokenizer.json",
                                      "tokenizer_config.json",
                                      "added_tokens.json",
                                      "special_tokens_map.json",
                                      "preprocessor_config.json",
                                      "config.yaml"};
constexpr std::span<const char* const> marks_of_a_folder(describing_files.data(), 3);

std::string without_query(const std::string& uri) { return uri.substr(0, uri.find('?')); }

/// Of the folder that holds it, with the query kept. It is empty for a whole host or bucket.
std::string parent_of_uri(const std::string& uri) {
  const std::string plain = without_query(uri);
  const size_t slash = plain.rfind('/');
  return slash < plain.find("://") + 3 ? "" : plain.substr(0, slash) + uri.substr(plain.size());
}

std::string last_step_of(const std::string& uri) {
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
  if (last_step_of(uri).find(".safetensors") != std::string::npos) return uri;
  for (const char* name : nn::weights_file_names) {
    // A server that gives one file for any path has no folder there.
    if (is_in_store(uri, name))
      return is_in_store(uri, "no-such-file") ? uri : data::uri_below(uri, name);
  }
  return uri;
}

fs::path folder_on_disk(const fs::path& weights) {
  std::error_code ignored;
  if (weights.empty() || !fs::exists(weights, ignored)) return {};
  fs::path own = fs::is_directory(weights, ignored) ? weights : fs::absolute(weights).parent_path();
  const auto has = [&](const char* name) { return fs::is_regular_file(own / name, ignored); };
  if (std::ranges::any_of(marks_of_a_folder, has) || has("config.yaml")) return own;
  return own != weights && has("../config.yaml") ? own.parent_path() : "";
}

}  // namespace

ModelSource::ModelSource(std::string load_path) : path_(std::move(load_path)) {
  if (data::is_uri(path_)) path_ = weights_at(path_);
}

ModelSource::~ModelSource() {
  std::error_code ignored;
  if (!copy_.empty()) fs::remove_all(copy_, ignored);
}

const fs::path& ModelSource::copy_directory() {
  if (!copy_.empty()) return copy_;
  std::string name = environment("TMPDIR", "/tmp") + "/stretto-model-XXXXXX";
  require<UsageError>(mkdtemp(name.data()) != nullptr, "cannot create {}; set TMPDIR", name);
  return copy_ = name;
}

bool ModelSource::fetch(const std::string& uri, const std::string& name) {
  constexpr int64_t largest = int64_t{256} << 20;
  if (!is_in_store(uri, name)) return false;
  write_file(copy_directory() / name, data::ObjectStore(uri).read(name, largest));
  return true;
}

fs::path ModelSource::fetch_folder() {
  std::string uri = parent_of_uri(path_);
  const auto has = [&](const char* name) { return is_in_store(uri, name); };
  if (std::ranges::none_of(marks_of_a_folder, has) && !has("config.yaml")) {
    uri = uri.empty() ? "" : parent_of_uri(uri);
    if (!has("config.yaml")) return {};
  }
  for (const char* name : describing_files) fetch(uri, name);
  return copy_;
}

std::vector<std::string> ModelSource::files() {
  if (!data::is_uri(path_)) {
    const std::vector<fs::path> files = nn::weights_files(path_);
    return {files.begin(), files.end()};
  }
  const std::string name = last_step_of(path_);
  const std::string uri = parent_of_uri(path_);
  if (!name.ends_with(".index.json") || !fetch(uri, name)) return {path_};
  std::vector<std::string> shards;
  for (const fs::path& shard : nn::weights_files(copy_ / name))
    shards.push_back(data::uri_below(uri, shard.filename().string()));
  return shards;
}

const fs::path& ModelSource::folder() {
  if (!folder_) folder_ = data::is_uri(path_) ? fetch_folder() : folder_on_disk(expand_home(path_));
  return *folder_;
}

Checkpoint read_header(const std::string& file) {
  if (!data::is_uri(file)) return read_checkpoint(file, file, SafetensorsPart::metadata);
  const std::unique_ptr<CheckpointStore> store = remote_checkpoint_store(parent_of_uri(file));
  const std::string name = percent_decoded(last_step_of(file));
  const CheckpointStore::Path target = store->follow(store->path() / name);
  return store->read(target, SafetensorsPart::metadata);
}

}  // namespace stretto
