#include "onnx/probes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "autograd/exporting.h"
#include "core/check.h"
#include "onnx/forms.h"
#include "stretto/autograd/autocast.h"

namespace stretto::onnx {
namespace {

using NamedSizes = std::map<std::string, int64_t>;

// Two values fix a line, and the others test it.
constexpr size_t fewest_values = 4;

NamedSizes sizes_of_examples(const Tensors& examples, const DynamicAxes& axes) {
  require<UsageError>(axes.size() == examples.size(),
                      "export_onnx: there are dynamic_axes for {} inputs, and {} examples",
                      axes.size(), examples.size());
  NamedSizes sizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    for (const auto& [dim, name] : axes[i]) {
      require<UsageError>(dim >= 0 && dim < examples[i].dim() && !name.empty(),
                          "export_onnx: input {}, of shape {}, has no dimension {} to name '{}'", i,
                          examples[i].shape(), dim, name);
      const int64_t size = examples[i].size(dim);
      const int64_t earlier = sizes.emplace(name, size).first->second;
      require<UsageError>(earlier == size,
                          "export_onnx: '{}' is {} in one example and {} in another", name, earlier,
                          size);
    }
  }
  for (auto& [name, size] : sizes) size = std::max<int64_t>(size, 2);
  return sizes;
}

/// Neighbours come first, so that a loop over a size is found before it is run at a large one.
std::vector<NamedSizes> sizes_to_probe(const NamedSizes& first) {
  std::vector<NamedSizes> all{first};
  for (const auto& [name, size] : first) {
    const auto add = [&, &name = name](int64_t value) { all.emplace_back(first)[name] = value; };
    for (int64_t step = 1; step < 8; ++step) add(size + step);
    for (const int64_t factor : {2, 3, 5}) add(size * factor);
    for (const int64_t other : {2, 3, 127, 509, 256 * 9 * 25, 1'000'003}) add(other);
  }
  // All at once, which tells a product from a sum.
  for (int64_t round = 2; first.size() > 1 && round < 4; ++round) {
    int64_t factor = round;
    for (auto& [name, size] : all.emplace_back(first)) size *= factor++;
  }
  for (const auto& [name, size] : first) all.emplace_back(first)[name] = 1;
  return all;
}

FunctionTrace trace_at(const TracedFunction& function, const Tensors& examples,
                       const DynamicAxes& axes, const NamedSizes& sizes) {
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < examples.size(); ++i) {
    TensorSpec& spec = specs.emplace_back(spec_of(examples[i]));
    for (const auto& [dim, name] : axes[i]) spec.shape[dim] = sizes.at(name);
  }
  const Exporting exporting;
  const Autocast exact(std::nullopt);
  return record_function(function, specs, [](const Operation& operation) {
    return form_of(operation.name()) == nullptr;
  });
}

int64_t count_empty_values(const FunctionTrace& traced) {
  return std::ranges::count_if(traced.values, [](const FunctionTrace::Value& value) {
    return value.spec.shape.numel() == 0;
  });
}

std::string described(const NamedSizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [name, size] : sizes) parts.push_back(fmt::format("{} = {}", name, size));
  return fmt::format("{}", fmt::join(parts, " and "));
}

}  // namespace

std::vector<FunctionTrace> probe(const TracedFunction& function, const Tensors& examples,
                                 const DynamicAxes& axes) {
  const NamedSizes first = sizes_of_examples(examples, axes);
  std::vector<FunctionTrace> traces;
  std::map<std::string, std::set<int64_t>> tried;
  std::string refusal;
  for (const NamedSizes& sizes : sizes_to_probe(first)) {
    FunctionTrace traced;
    try {
      traced = trace_at(function, examples, axes, sizes);
    } catch (const std::exception& error) {
      if (traces.empty()) throw;
      if (refusal.empty()) refusal = fmt::format("at {}: {}", described(sizes), error.what());
      continue;
    }
    if (!traces.empty()) {
      // A slice that has run out of elements no longer follows the size.
      if (count_empty_values(traced) > count_empty_values(traces[0])) continue;
      try {
        check_same_operations(traces[0], traced);
      } catch (const Error& error) {
        // squeeze() and the like treat 1 apart, where the general case is the one that is meant.
        if (std::ranges::any_of(sizes, [](const auto& entry) { return entry.second == 1; })) {
          warn("export_onnx: at {}, {}; the file treats that size like any other", described(sizes),
               error.what());
          continue;
        }
        fail<UsageError>(
            "export_onnx: the function does one thing at {}, and at {} {}. Leave that size out of "
            "dynamic_axes",
            described(first), described(sizes), error.what());
      }
    }
    traces.push_back(std::move(traced));
    for (const auto& [name, size] : sizes) tried[name].insert(size);
  }
  for (const auto& [name, values] : tried) {
    require<UsageError>(values.size() >= fewest_values,
                        "export_onnx: '{}' cannot be dynamic, since the function fails {}", name,
                        refusal);
  }
  return traces;
}

}  // namespace stretto::onnx
