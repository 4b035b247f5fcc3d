#pragma once

#include "stretto/tasks/predictor.h"

namespace stretto::tasks {

/// What `Predictor::export_onnx` knows besides the predictor's public face.
struct OnnxSource {
  const Predictor& predictor;
  const nn::Model& model;
  const std::optional<ModelFolder>& folder;
  const Registry& registry;
};

void write_onnx(const OnnxSource& source, Batch example, const std::filesystem::path& path,
                OnnxOptions options);

}  // namespace stretto::tasks
