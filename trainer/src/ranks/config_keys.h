#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/trainer/trainer.h"

// What the readers of DeepSpeed's and FSDP's configurations share.
namespace stretto {

/// `source` is a JSON object, or the path of a file with one.
nlohmann::json parse_config(const std::string& source);

/// Sets the one of `keys` that has that name, and returns whether there is one.
bool read_key(const std::string& key, const nlohmann::json& value, const std::vector<Option>& keys);

/// Throws a UsageError that lists `keys`, unless `unsupported` is empty.
void refuse_keys(const std::vector<std::string>& unsupported, const std::vector<Option>& keys,
                 std::string_view advice);

/// The option may have that value already, but no other than its default.
void set_option(TrainerOptions& options, const std::string& name, const std::string& value,
                std::string_view key);

}  // namespace stretto
