#include "stretto/nn/weights.h"

#include "stretto/autograd/in_place.h"
#include "stretto/autograd/reduction.h"
#include "support/check.h"
#include "support/text.h"

namespace stretto::nn {
namespace {

std::string summary(std::string_view label, std::vector<std::string> items) {
  constexpr size_t shown = 5;
  const size_t count = items.size();
  if (count == 0) return "";
  if (count > shown) {
    items.resize(shown);
    items.push_back(fmt::format("and {} more", count - shown));
  }
  return fmt::format("\n  {}: {}", label, join(items, "; "));
}

}  // namespace

LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options) {
  const StateDict own = module.state_dict();
  LoadReport report;
  std::vector<std::string> misshapen;
  for (const auto& [name, value] : own) {
    const auto found = state.find(name);
    if (found == state.end()) {
      // PyTorch also does without this counter, which many files leave out.
      if (!name.ends_with("num_batches_tracked")) report.missing.push_back(name);
    } else if (found->second.shape() != value.shape()) {
      misshapen.push_back(fmt::format("{} is {}, but the model's is {}", name,
                                      found->second.shape(), value.shape()));
    }
  }
  for (const auto& [name, value] : state) {
    if (!own.contains(name)) report.unexpected.push_back(name);
  }

  std::string faults = summary("wrong shape", misshapen);
  if (options.strict) {
    faults += summary("missing", report.missing) + summary("unexpected", report.unexpected);
  }
  require<UsageError>(faults.empty(), "the weights do not fit the model{}", faults);
  for (const auto& [name, value] : own) {
    if (state.contains(name)) copy_(value, state.at(name).detach());
  }
  return report;
}

LoadReport load_weights(const Module& module, const std::filesystem::path& path,
                        const LoadOptions& options) {
  const StateDict state = load_safetensors(path).tensors;
  for (const auto& [name, value] : state) {
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    require(!any(value != value).item<bool>(), "{}: the tensor {} holds NaN", path.string(),
            in_quotes(name));
  }
  try {
    return load_state_dict(module, state, options);
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", path.string(), error.what());
  }
}

void save_weights(const Module& module, const std::filesystem::path& path) {
  save_safetensors(path, module.state_dict(), {{"format", "pt"}});
}

}  // namespace stretto::nn
