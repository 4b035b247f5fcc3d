#pragma once

#include "onnx/graph.h"
#include "stretto/program/onnx.h"

namespace stretto::onnx {

/// Atomically, with the options' `metadata` and `external_data`.
void write_model(const Graph& graph, const std::filesystem::path& path, const OnnxOptions& options);

}  // namespace stretto::onnx
