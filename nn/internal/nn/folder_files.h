#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

// The files of a model folder that nn::load_weights needs. tasks::ModelFolder reads the rest.
namespace stretto::nn {

/// The first of these that a folder has holds its weights, unless it is only a run's second name
/// for the last.
inline constexpr std::array weights_file_names{"model.safetensors", "model.safetensors.index.json",
                                               "weights.safetensors"};
inline constexpr const char* config_name = "config.json";
/// Stands before the architecture's name in config.json once surgery has changed its layers, so
/// that other programs refuse the folder.
inline constexpr const char* changed_layers_prefix = "stretto-";

/// The safetensors files that a folder or an index of shards stands for; or else `path` itself.
std::vector<std::filesystem::path> weights_files(const std::filesystem::path& path);

// These take an empty path for a folder with no files.
bool has_config(const std::filesystem::path& folder);
/// Whether it has a config.json that names an architecture.
bool describes_model(const std::filesystem::path& folder);
bool has_changed_layers(const std::filesystem::path& folder);
/// By output, from config.json. It is empty if that has none, or only LABEL_0, LABEL_1 and so on.
std::vector<std::string> read_class_names(const std::filesystem::path& folder);

}  // namespace stretto::nn
