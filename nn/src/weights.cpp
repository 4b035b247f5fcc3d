#include "stretto/nn/weights.h"

#include <algorithm>

#include "stretto/autograd/in_place.h"
#include "stretto/autograd/reduction.h"
#include "support/check.h"
#include "support/text.h"

namespace stretto::nn {
namespace {

std::string summary(std::string_view label, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("\n  {}: {}", label, on_one_line(first_few(items, "; ")));
}

std::string without_wrappers(std::string name) {
  for (const std::string wrapper : {"._orig_mod.", ".module."}) {
    if (("." + name).starts_with(wrapper)) return without_wrappers(name.substr(wrapper.size() - 1));
  }
  return name;
}

StateDict without_wrappers(const StateDict& state, const Module& module) {
  const StateDict own = module.state_dict();
  StateDict result;
  for (const auto& [name, value] : state) {
    const std::string bare = without_wrappers(name);
    if (own.contains(name) || bare == name || !result.emplace(bare, value).second) return state;
  }
  return result;
}

}  // namespace

StateDict unwrapped(const StateDict& state, const Module& module) {
  return module.adapt_weights(without_wrappers(state, module));
}

LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options) {
  const StateDict given = unwrapped(state, module);
  const StateDict own = module.state_dict();
  LoadReport report;
  std::vector<std::string> misshapen;
  for (const auto& [name, value] : own) {
    const auto found = given.find(name);
    if (found == given.end()) {
      // PyTorch also does without this counter, which many files leave out.
      if (!name.ends_with("num_batches_tracked")) report.missing.push_back(name);
    } else if (found->second.shape() != value.shape()) {
      misshapen.push_back(fmt::format("{} is {}, but the model's is {}", name,
                                      found->second.shape(), value.shape()));
    }
  }
  for (const auto& [name, value] : given) {
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    require(!any(value != value).item<bool>(), "the tensor {} holds NaN", in_quotes(name));
    if (!own.contains(name)) report.unexpected.push_back(name);
  }

  std::string faults = summary("wrong shape", misshapen);
  if (options.strict) {
    faults += summary("missing", report.missing) + summary("unexpected", report.unexpected);
  }
  require<UsageError>(faults.empty(), "the weights do not fit the model{}", faults);
  for (const auto& [name, value] : own) {
    if (given.contains(name)) copy_(value, given.at(name).detach());
  }
  return report;
}

LoadReport load_weights(const Module& module, const std::filesystem::path& path,
                        const LoadOptions& options) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    const std::filesystem::path of_run = path / "weights.safetensors";
    return load_weights(
        module, std::filesystem::exists(of_run, ignored) ? of_run : path / "model.safetensors",
        options);
  }
  const StateDict state = load_safetensors(path).tensors;
  try {
    return load_state_dict(module, state, options);
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", path.string(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

LoadReport load_weights(const Module& module, std::span<const std::byte> buffer,
                        const LoadOptions& options) {
  return load_state_dict(module, load_safetensors(buffer).tensors, options);
}

void save_weights(const Module& module, const std::filesystem::path& path) {
  save_safetensors(path, module.state_dict(), {{"format", "pt"}});
}

}  // namespace stretto::nn
