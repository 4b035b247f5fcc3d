#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/trainer/loggers.h"

#pragma GCC visibility push(default)

// Each sends from a thread of its own, tries again when that fails, and never holds training up. A
// resumed run continues the same remote run. `describe` explains the options; one that is left
// empty comes from the variable it names, or from the files of the service's own client, as keys
// do.
namespace stretto {

struct DeliveryOptions {
  double send_interval_seconds = 5;
  double close_timeout_seconds = 5;
  int64_t queue_size = 100'000;
  LogLevel log_level = LogLevel::batch;

  std::vector<Option> describe();
};

struct MlflowOptions {
  std::string tracking_uri{};
  std::string experiment_name{};
  std::string run_name{};
  DeliveryOptions delivery{};

  std::vector<Option> describe();
};

/// With MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, if need
/// be.
LoggerDestinationPtr mlflow_logger(const MlflowOptions& options = {});

struct WandbOptions {
  std::string project{};
  std::string entity{};
  std::string name{};
  std::string group{};
  std::vector<std::string> tags{};
  std::string base_url{};
  DeliveryOptions delivery{};

  std::vector<Option> describe();
};

/// Weights & Biases, with WANDB_API_KEY.
LoggerDestinationPtr wandb_logger(const WandbOptions& options = {});

struct CometOptions {
  std::string project_name{};
  std::string workspace{};
  std::string name{};
  std::vector<std::string> tags{};
  std::string base_url{};
  DeliveryOptions delivery{};

  std::vector<Option> describe();
};

/// With COMET_API_KEY.
LoggerDestinationPtr comet_logger(const CometOptions& options = {});

}  // namespace stretto

#pragma GCC visibility pop
