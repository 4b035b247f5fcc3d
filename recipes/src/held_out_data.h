#pragma once

#include "settings.h"

// A share that training has held out is a test set only for the weights of that run.
namespace stretto::recipes {

/// Notes in the weights' metadata which data a share was held out of, if any was, and how.
void record_held_out_data(const Settings& settings, nn::Metadata& metadata);

/// The options that held a share out of `dataset`, if the weights were trained on the rest of it.
/// `folder` is theirs.
std::optional<OptionValues> split_of_own_data(const nn::Metadata& weights,
                                              const std::filesystem::path& folder,
                                              const DatasetSettings& dataset);

/// Has every split hold out nothing that the weights were trained on, even if the data has grown.
void keep_held_out_limits(const nn::Metadata& weights, Settings& settings);

/// Has each evaluation score all of its data, unless there is such a split.
void hold_out_only_own_data(const nn::Metadata& weights, const std::filesystem::path& folder,
                            Settings& settings);

}  // namespace stretto::recipes
