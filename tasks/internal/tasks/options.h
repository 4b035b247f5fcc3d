#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stretto/nn/module.h"
#include "stretto/tasks/catalog.h"

namespace stretto::tasks {

OptionValues values_of(const std::vector<Option>& options);
/// Sets those of `options` that `values` has.
void set_values(const std::vector<Option>& options, const OptionValues& values);

/// A component's name and options, as the metadata of weights keeps them.
struct SavedComponent {
  std::string name;
  OptionValues options;

  /// From the keys that start with `prefix`, such as "task/".
  static std::optional<SavedComponent> read(const nn::Metadata& metadata,
                                            const std::string& prefix);
  void write(nn::Metadata& metadata, const std::string& prefix) const;
};

template <class Product>
Product make(const Component& component, const Context& context = {}) {
  return std::any_cast<Product>(component.make(context));
}

}  // namespace stretto::tasks
