#pragma once

#include <filesystem>

#include "stretto/nn/lora.h"
#include "tasks/base_weights.h"

// PEFT's folders of LoRA adapters.
namespace stretto::tasks {

inline constexpr const char* adapter_config_name = "adapter_config.json";
inline constexpr const char* adapter_weights_name = "adapter_model.safetensors";

BaseWeights base_of_peft_adapter(const std::filesystem::path& folder);
/// As Stretto would have saved it. A setting that it cannot follow is a UsageError that names it.
Checkpoint read_peft_adapter(const std::filesystem::path& folder);
void write_peft_adapter(const std::filesystem::path& folder, const nn::Module& model,
                        const nn::LoraOptions& options, const BaseWeights& base);

}  // namespace stretto::tasks
