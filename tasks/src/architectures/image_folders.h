#pragma once

#include "nn/config_file.h"
#include "stretto/tasks/architecture.h"

// How timm and transformers describe a model of images.
namespace stretto::tasks {

struct TimmModel {
  std::string architecture;
  int64_t num_classes;
  int64_t in_channels;
  const char* classifier;
  nn::Config arguments = nn::Config::object();
};

/// Returns whether timm can load the folder.
bool write_timm_config(const std::filesystem::path& folder, const TimmModel& timm,
                       const TrainedModel& model);
void write_preprocessor_config(const std::filesystem::path& folder,
                               const ImagePreprocessing& images);

}  // namespace stretto::tasks
