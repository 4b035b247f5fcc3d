#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>

#include "core/check.h"
#include "stretto/core/options.h"

namespace stretto::recipes::commands {

/// As --top-k for top_k.
inline CLI::Option* add_as_flag(CLI::App& command, const Option& option) {
  std::string flag = "--" + option.name();
  std::ranges::replace(flag, '_', '-');
  const auto set = [option, flag](const std::string& text) {
    try {
      option.set({text});
    } catch (const UsageError& error) {
      fail<UsageError>("{}: {}", flag, error.what());
    }
  };
  return command.add_option_function<std::string>(flag, set, option.help())
      ->type_name(option.choices().empty() ? "NUMBER" : "NAME");
}

inline void add_model_flag(CLI::App& command, std::string& model) {
  command
      .add_option("-m,--model", model,
                  "A run directory, a model folder, or a name on the Hugging Face hub")
      ->type_name("MODEL")
      ->required();
}

}  // namespace stretto::recipes::commands
