#include "stretto/nn/weights.h"

#include <algorithm>
#include <atomic>

#include "core/check.h"
#include "core/safetensors_io.h"
#include "core/text.h"
#include "nn/config_file.h"
#include "nn/folder_files.h"
#include "nn/saved_weights.h"
#include "stretto/autograd/in_place.h"
#include "stretto/autograd/reduction.h"
#include "stretto/autograd/shaping.h"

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

/// Views of about a megabyte each, so that work on a large tensor needs little memory.
std::vector<Tensor> pieces_of(const Tensor& x) {
  constexpr int64_t most_elements = 1 << 18;
  if (x.numel() <= most_elements) return {x.detach()};
  return split(x.detach(), std::max<int64_t>(most_elements / (x.numel() / x.size(0)), 1), 0);
}

bool holds_nan(const Tensor& x) {
  return is_floating(x.dtype()) && std::ranges::any_of(pieces_of(x), [](const Tensor& piece) {
           // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
           const bool found = any(piece != piece).item<bool>();
           release_mapped_pages(piece);
           return found;
         });
}

/// A parameter or buffer that the file lacks keeps its value, which after SkipInit it does not
/// have.
void check_nothing_stays_unset(const Module& module, const StateDict& given) {
  const StateDict own = module.state_dict();
  for (const auto& [name, value] : own) {
    const auto gives_it = [&, storage = value.storage()](const auto& entry) {
      const auto found = own.find(entry.first);
      return found != own.end() && found->second.storage() == storage &&
             entry.second.storage() != storage;
    };
    const auto found = given.find(name);
    if (found != given.end() && gives_it(*found)) continue;
    require<UsageError>(!holds_nan(value) || std::ranges::any_of(given, gives_it),
                        "the weights lack {}, which has no value; build the model without SkipInit",
                        in_quotes(name));
  }
}

// A file's metadata are named and encoded as in a checkpoint.
constexpr std::string_view metadata_prefix = "state/";

std::atomic<Surgeon> present_surgeon = nullptr;

Metadata metadata_in(const Safetensors& file) {
  Metadata found;
  for (const auto& [key, text] : file.metadata) {
    if (key == "state/classes" || key.starts_with("state/surgery/"))
      found[key.substr(metadata_prefix.size())] = percent_decoded(text);
  }
  return found;
}

std::vector<std::string> surgeries_in(const Metadata& metadata) {
  std::vector<std::string> names;
  for (auto entry = metadata.end();
       (entry = metadata.find(fmt::format("surgery/{}/name", names.size()))) != metadata.end();)
    names.push_back(entry->second);
  return names;
}

void apply_recorded_surgery(Module& module, const StateDict& weights, const Metadata& saved) {
  const std::vector<std::string> done = surgeries_in(module.metadata());
  std::vector<std::string> needed = surgeries_in(saved);
  std::erase_if(needed,
                [&](const std::string& name) { return std::ranges::count(done, name) > 0; });
  if (needed.empty()) return;
  // An optimizer that exists already would never train new parameters.
  const StateDict own = module.state_dict();
  const bool adds_parameters = std::ranges::any_of(
      unwrapped(weights, module), [&](const auto& entry) { return !own.contains(entry.first); });
  require<UsageError>(present_surgeon != nullptr && !adds_parameters,
                      "the weights were trained with {}; apply that to the model first, or load "
                      "them with a Predictor or a Trainer",
                      on_one_line(join(needed)));
  present_surgeon.load()(module, saved);
}

LoadReport load_content(Module& module, Safetensors file, const LoadOptions& options) {
  std::erase_if(file.tensors,
                [](const auto& entry) { return entry.first.starts_with(metadata_prefix); });
  const Metadata saved = metadata_in(file);
  apply_recorded_surgery(module, file.tensors, saved);
  LoadReport report = load_state_dict(module, file.tensors, options);
  record_classes(report.missing.empty() ? recorded_classes(saved) : std::vector<std::string>(),
                 module.metadata());
  return report;
}

}  // namespace

void copy_in_pieces(const Tensor& destination, const Tensor& source) {
  const std::vector<Tensor> to = pieces_of(destination);
  const std::vector<Tensor> from = pieces_of(source);
  for (size_t i = 0; i < to.size(); ++i) {
    copy_(to[i], from[i]);
    release_mapped_pages(from[i]);
  }
}

StateDict unwrapped(const StateDict& state, const Module& module) {
  return module.adapt_weights(without_wrappers(state, module));
}

StateDict checked_state(const Module& module, const StateDict& state, const LoadOptions& options,
                        LoadReport& report) {
  StateDict given = unwrapped(state, module);
  const StateDict own = module.state_dict();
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
    if (!own.contains(name)) report.unexpected.push_back(name);
  }

  std::string faults = summary("wrong shape", misshapen);
  // An adapter may fill a gap with the module's own tensor, which then says nothing of the file.
  const auto fits = [&](const auto& entry) {
    const auto found = own.find(entry.first);
    return found != own.end() &&
           (report.unexpected.empty() || found->second.storage() != entry.second.storage());
  };
  const bool loads_nothing = !report.missing.empty() && std::ranges::none_of(given, fits);
  if (loads_nothing) faults.insert(0, ": none of their tensors is one of its own");
  if (options.strict || loads_nothing) {
    faults += summary("missing", report.missing) + summary("unexpected", report.unexpected);
  }
  require<UsageError>(faults.empty(), "the weights do not fit the model{}", faults);
  check_nothing_stays_unset(module, given);
  for (const auto& [name, value] : given)
    require(!holds_nan(value), "the tensor {} holds NaN", in_quotes(name));

  return given;
}

void copy_state(const Module& module, const StateDict& given) {
  for (const auto& [name, value] : module.state_dict()) {
    if (given.contains(name)) copy_in_pieces(value, given.at(name));
  }
}

LoadReport load_state_dict(const Module& module, const StateDict& state,
                           const LoadOptions& options) {
  LoadReport report;
  copy_state(module, checked_state(module, state, options, report));
  return report;
}

LoadReport load_weights(Module& module, const std::filesystem::path& path,
                        const LoadOptions& options) {
  const std::vector<std::filesystem::path> files = weights_files(path);
  const std::filesystem::path folder = files[0].parent_path();
  Safetensors content;
  for (const std::filesystem::path& file : files) {
    Safetensors part = map_safetensors(file);
    content.tensors.merge(part.tensors);
    content.metadata.merge(part.metadata);
  }
  try {
    // A config.json is that of the folder's own weights, and not of any other file in it.
    const bool has_config =
        is_file(folder / config_name) &&
        (files.size() > 1 || std::ranges::count(weights_file_names, files[0].filename()) > 0);
    if (has_config && describes_model(folder)) module.check_config(folder);
    LoadReport report = load_content(module, std::move(content), options);
    if (has_config && report.missing.empty() && !module.metadata().contains("classes"))
      record_classes(read_class_names(folder), module.metadata());
    return report;
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", path.string(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

LoadReport load_weights(Module& module, std::span<const std::byte> buffer,
                        const LoadOptions& options) {
  return load_content(module, load_safetensors(buffer), options);
}

void save_weights(const Module& module, const std::filesystem::path& path) {
  std::map<std::string, std::string> metadata{{"format", "pt"}};
  for (const auto& [key, text] : module.metadata())
    metadata[std::string(metadata_prefix) + key] = percent_encoded(text);
  save_safetensors(path, module.state_dict(), metadata);
}

std::vector<std::string> recorded_classes(const Metadata& metadata) {
  const auto lines = metadata.find("classes");
  if (lines == metadata.end()) return {};
  std::vector<std::string> names = split(lines->second, '\n');
  names.pop_back();
  for (std::string& name : names) name = percent_decoded(name);
  return names;
}

bool records_surgery(const Metadata& metadata) { return !surgeries_in(metadata).empty(); }

void record_classes(const std::vector<std::string>& names, Metadata& metadata) {
  metadata.erase("classes");
  for (const std::string& name : names) metadata["classes"] += percent_encoded(name) + '\n';
}

void set_surgeon(Surgeon surgeon) { present_surgeon = surgeon; }

}  // namespace stretto::nn
