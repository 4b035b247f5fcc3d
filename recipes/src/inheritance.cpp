#include "inheritance.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "tasks/preprocessing.h"

namespace stretto::recipes {
namespace {

bool is_entry_for(const Node& entry, const Option& option) {
  return entry.key == option.name() || std::ranges::count(option.rules().aliases, entry.key) > 0;
}

bool has_value(const Node& entry) {
  return entry.kind == Node::Kind::scalar || !entry.children.empty();
}

bool gives(const Node& map, const Option& option) {
  return std::ranges::any_of(map.children, [&](const Node& entry) {
    return is_entry_for(entry, option) && has_value(entry);
  });
}

/// What a resumed run had, but for the values that its evaluation only took from its training.
OptionValues recorded_values(const Inheritance& inheritance, const std::string& path,
                             const Component& component, const Component* training) {
  OptionValues values = inheritance.recorded_for(path + ".", component.options);
  if (training == nullptr) return values;
  for (auto& [name, texts] :
       inheritance.recorded_for("train_dataset." + training->info.name + ".", training->options)) {
    if (values.contains(name) && values[name] == texts &&
        std::ranges::count(component.info.shared_options, name) > 0)
      values[name] = values_of(training->options)[name];
  }
  return values;
}

/// Where training has been told otherwise, an evaluation goes by that.
OptionValues values_of_folder(const Inheritance& inheritance, const Component* training) {
  OptionValues values = inheritance.datasets;
  for (const auto& [name, texts] :
       training != nullptr ? values_of(training->options) : OptionValues()) {
    if (values.contains(name)) values[name] = texts;
  }
  return values;
}

/// The resize_size that goes with the entry's crop_size, unless its crops are random.
OptionValues resizing_for(const Node& entry, const Component& component, double crop_pct) {
  OptionValues values = values_of(component.options);
  for (const Node& given : entry.children) {
    if (given.kind == Node::Kind::scalar && values.contains(given.key))
      values[given.key] = {given.text};
  }
  if (!values.contains("crop_size") || !values.contains("augment") ||
      lowercase(values["augment"].at(0)) == "true")
    return {};
  const double size = parse_number(values["crop_size"].at(0)).value_or(0);
  if (size < 1 || size > 1e6) return {};
  return {{"resize_size",
           {std::to_string(tasks::size_before_crop(static_cast<int64_t>(size), crop_pct))}}};
}

/// An evaluation prepares its inputs as training does, in all that it does not say itself.
void follow_training(Node& entry, const Component& component, const Component& training) {
  const OptionValues theirs = values_of(training.options);
  OptionValues shared = theirs;
  std::erase_if(shared, [&](const auto& value) {
    return std::ranges::count(component.info.shared_options, value.first) == 0;
  });
  const auto crop = std::ranges::find(component.options, "crop_size", &Option::name);
  if (shared.contains("crop_size") && crop != component.options.end() && !gives(entry, *crop)) {
    const int64_t size = std::stoll(shared["crop_size"].at(0));
    const bool crops_at_random = theirs.at("augment").at(0) == "true" && size > 0;
    if (size > 0 || training.info.name == component.info.name) {
      shared["resize_size"] = crops_at_random
                                  ? std::vector{std::to_string(tasks::size_before_crop(size))}
                                  : theirs.at("resize_size");
    } else {
      shared.erase("crop_size");
    }
  }
  inherit(entry, component.options, shared, entry.origin, false);
}

}  // namespace

OptionValues Inheritance::recorded_for(const std::string& prefix,
                                       const std::vector<Option>& options) const {
  OptionValues values;
  for (const Option& option : options) {
    const auto found = recorded.find(prefix + option.name());
    if (found == recorded.end() || found->second.empty()) continue;
    std::vector<std::string>& texts = values[option.name()] = {found->second};
    if (option.count() != Option::Count::list) continue;
    texts = split(found->second, ',');
    for (std::string& text : texts) text = std::string(trimmed(text));
    if (option.name() == "class_names") texts = recorded_classes;  // They may have commas.
  }
  return values;
}

void inherit(Node& map, const std::vector<Option>& options, const OptionValues& values,
             const std::string& origin, bool outranks_file) {
  if (map.kind != Node::Kind::map && map.kind != Node::Kind::null) return;  // Reading will object.
  for (const Option& option : options) {
    const auto texts = values.find(option.name());
    if (texts == values.end() || texts->second.empty()) continue;
    const auto is_its = [&](const Node& entry) { return is_entry_for(entry, option); };
    const auto stands = [&](const Node& entry) {
      return is_its(entry) && (entry.is_override || (has_value(entry) && !outranks_file));
    };
    if (std::ranges::any_of(map.children, stands)) continue;
    std::erase_if(map.children, is_its);

    Node value{.kind = Node::Kind::list, .origin = origin};
    for (const std::string& text : texts->second)
      value.children.push_back({.kind = Node::Kind::scalar, .text = text, .origin = origin});
    if (option.count() != Option::Count::list) value = Node(value.children[0]);
    value.key = option.name();
    map.kind = Node::Kind::map;
    map.children.push_back(std::move(value));
  }
}

Node inherited_dataset(Node entry, const std::string& section, const Component& component,
                       const Component* training, const Inheritance& inheritance) {
  const auto take = [&](const OptionValues& values) {
    inherit(entry, component.options, values, inheritance.origin, inheritance.outranks_file);
  };
  take(values_of_folder(inheritance, training));
  take(recorded_values(inheritance, section + "." + component.info.name, component, training));
  if (inheritance.crop_pct) take(resizing_for(entry, component, *inheritance.crop_pct));
  if (training != nullptr) follow_training(entry, component, *training);
  return entry;
}

void reopen_overridden(Node& entry, const Component& component, const Node& training) {
  std::erase_if(entry.children, [&](const Node& value) {
    const std::string key = value.key == "resize_size" ? "crop_size" : value.key;
    const Node* theirs = training.find(key);
    return !value.is_override && theirs != nullptr && theirs->is_override &&
           std::ranges::count(component.info.shared_options, key) > 0;
  });
}

std::map<std::string, std::string> first_release_values() {
  using Values = std::map<std::string, std::string>;
  const Values images{
      {"val_fraction", "0"}, {"split_names", "exact"}, {"extensions", "jpg, jpeg, jpe, jfif, png"}};
  const Values texts{{"stratify", "false"}, {"split_names", "exact"}, {"mixing", "narrow"}};
  const std::map<std::string, Values> datasets{{"image_folder", images},
                                               {"imagenet", images},
                                               {"labelled_text", texts},
                                               {"masked_text", texts},
                                               {"mds", {{"mixing", "narrow"}}}};
  Values all;
  for (const char* section : {"train_dataset", "val_dataset"}) {
    for (const auto& [name, values] : datasets) {
      for (const auto& [option, value] : values)
        all[fmt::format("{}.{}.{}", section, name, option)] = value;
    }
  }
  return all;
}

}  // namespace stretto::recipes
