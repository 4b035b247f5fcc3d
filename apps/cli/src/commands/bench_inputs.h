#pragma once

#include <string>

#include "commands/commands.h"

// The model and the batch that `bench step` times.
namespace stretto::recipes::commands {

/// A model goes by its own name, by a choice for its `model_name`, or as in "bert_large" by that of
/// a bundled recipe less "_mlm". "cifar10_fast" names that recipe's model.
Component find_model(const Registry& registry, const std::string& name);

/// Gives a model with positions enough of them.
void make_room_for(int64_t seq_length, const Component& model);

Batch random_images(const Component& model, const BenchStepOptions& options, Device device);
/// Whether it has a vocabulary.
bool takes_text(const Component& model);
/// With `is_masked`, 15% of the tokens that are not padding are scored.
Batch random_tokens(const Component& model, bool is_masked, const BenchStepOptions& options,
                    Device device);

}  // namespace stretto::recipes::commands
