#pragma once

#include <filesystem>

#include <string>
#include <vector>

#include "stretto/recipes/recipe.h"

namespace stretto::recipes {

/// The files that the train command and the C interface keep for a run.
class RunDirectory {
 public:
  static constexpr const char* log_name = "metrics.jsonl";
  static constexpr const char* weights_name = "weights.safetensors";

  /// `given`, else STRETTO_RUN_DIRECTORY, else runs/<run_name>. Only `autoresume` may reuse one.
  /// Without that or a `run_name`, the name comes from the recipe's `source` and the time.
  RunDirectory(const std::string& given, std::string run_name, const std::string& source,
               bool autoresume);
  RunDirectory(const RunDirectory&) = delete;
  RunDirectory& operator=(const RunDirectory&) = delete;
  ~RunDirectory();

  const std::string& run_name() const { return run_name_; }
  const std::filesystem::path& path() const { return path_; }
  /// A top-level value in the config.yaml of the run that is here already; else empty.
  std::string recorded(const std::string& key) const;

  /// Once a trainer holds the directory: makes it ready for that trainer's fit. Returns false if it
  /// has this very run finished, and no checkpoint.
  bool prepare(const State& state, const Recipe& recipe);

  /// Writes config.yaml if and when a fit starts, so that it always describes what was trained.
  LoggerDestinationPtr config_writer(const Recipe& recipe) const;
  /// Those in the usual folder.
  void remove_checkpoints() const;
  /// A run that fails in its first batch has nothing to keep, and should not block the next
  /// attempt.
  void clear_if_nothing_logged() const;

 private:
  bool has(const std::string& name) const;

  void check_is_free();

  std::string run_name_;
  bool autoresume_;
  std::filesystem::path path_;
  std::vector<std::string> description_files_;  ///< Those that a fit writes as it starts.
  bool was_unused_ = false;
  bool is_claimed_ = false;
};

/// Does nothing unless `text` is a number.
void set_default_seed(Recipe& recipe, const std::string& text);

}  // namespace stretto::recipes
