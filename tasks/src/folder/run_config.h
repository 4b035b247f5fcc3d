#pragma once

#include <filesystem>
#include <optional>

#include "tasks/options.h"

namespace stretto::tasks {

/// What a run directory's config.yaml says about its model and that model's inputs.
struct RunConfig {
  SavedComponent model;
  std::optional<SavedComponent> dataset;  ///< That of validation, or else of training.
  bool has_data_spec = false;             ///< It transformed that dataset's batches.
};

/// Nothing, if the folder has no config.yaml with a model.
std::optional<RunConfig> read_run_config(const std::filesystem::path& folder);

}  // namespace stretto::tasks
