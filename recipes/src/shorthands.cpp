#include "shorthands.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "settings.h"

namespace stretto::recipes {
namespace {

/// The component that a section of the recipe names.
struct NamedPart {
  std::string path{};
  Node entry{};
  Component component{};

  const Option* option(const std::string& key) const {
    const auto found = std::ranges::find_if(component.options, [&](const Option& one) {
      return one.name() == key || std::ranges::count(one.rules().aliases, key) > 0;
    });
    return found != component.options.end() ? &*found : nullptr;
  }

  /// As the recipe gives it, or else by default.
  double number(const std::string& key) const {
    const Node* given = entry.find(key);
    return parse_number(given != nullptr && !given->text.empty() ? given->text
                                                                 : join(option(key)->get()))
        .value_or(0);
  }
};

std::optional<NamedPart> part_in(const Node& parent, const std::string& section,
                                 const CatalogBase& catalog) {
  const std::vector<Node> entries = entries_of(parent.find(section));
  const std::optional<Component> component =
      entries.size() == 1 ? catalog.find(entries[0].key) : std::nullopt;
  if (!component) return std::nullopt;
  return NamedPart{section + "." + entries[0].key, entries[0], *component};
}

class Shorthand {
 public:
  Shorthand(Node& root, const std::string& assignment, const Registry& registry)
      : root_(root),
        registry_(registry),
        origin_(origin_of_override(assignment)),
        text_(assignment.substr(assignment.find('=') + 1)) {}

  bool apply(const std::string& key) {
    if (key == "epochs" || key == "num_epochs" || key == "num_train_epochs") {
      set("max_duration", fmt::format("{}ep", whole_number()));
    } else if (key == "batch_size") {
      for (const char* size : {"train_batch_size", "eval_batch_size"}) set(size, text_);
    } else if (key == "lr" || key == "learning_rate") {
      set_rate();
    } else if (key == "image_size" || key == "img_size" || key == "imgsz") {
      set_image_size();
    } else {
      return set_in_components(key == "max_length" ? "max_seq_len" : key);
    }
    return true;
  }

 private:
  void set(const std::string& path, const std::string& text) {
    assign(root_, path, parse_document(text, origin_, false));
  }

  [[noreturn]] void reject(std::string_view reason) const {
    Node{.origin = origin_}.reject(reason);
  }

  int64_t whole_number() const {
    const double number = parse_number(text_).value_or(0);
    if (number < 1 || number > 1e9 || number != std::floor(number))
      reject("expected a whole number, from 1");
    return static_cast<int64_t>(number);
  }

  std::vector<NamedPart> datasets() const {
    std::vector<NamedPart> parts;
    for (const char* section : {"train_dataset", "val_dataset"}) {
      if (const auto part = part_in(root_, section, registry_.datasets)) parts.push_back(*part);
    }
    return parts;
  }

  /// A group with a rate of its own keeps its ratio to the others.
  void set_rate() {
    if (entries_of(root_.find("optimizers")).empty()) set("optimizers", "decoupled_sgdw");
    const std::optional<NamedPart> optimizer = part_in(root_, "optimizers", registry_.optimizers);
    const std::optional<double> rate = parse_number(text_);
    if (!rate) reject("expected a number, as in lr=0.001");
    if (!optimizer || optimizer->option("lr") == nullptr)
      reject("the recipe has no optimizer with an lr");
    const double before = optimizer->number("lr");
    set(optimizer->path + ".lr", text_);
    const Node* found = root_.find("parameter_groups");
    const Node groups = found != nullptr ? *found : Node();
    for (size_t i = 0; groups.kind == Node::Kind::list && before > 0 && i < groups.children.size();
         ++i) {
      const auto own = part_in(groups.children[i], "optimizers", registry_.optimizers);
      if (own && own->option("lr") != nullptr && own->entry.find("lr") != nullptr)
        set(fmt::format("parameter_groups.{}.{}.lr", i, own->path),
            fmt::format("{:.6g}", own->number("lr") * rate.value_or(0) / before));
    }
  }

  /// A size before cropping keeps its ratio to the crop.
  void set_image_size() {
    bool is_used = false;
    for (const NamedPart& dataset : datasets()) {
      if (dataset.option("image_size") != nullptr) set(dataset.path + ".image_size", text_);
      is_used = is_used || dataset.option("image_size") != nullptr ||
                dataset.option("crop_size") != nullptr;
      if (dataset.option("crop_size") == nullptr) continue;
      const auto size = static_cast<double>(whole_number());
      const double crop = dataset.number("crop_size");
      const double resize = dataset.number("resize_size");
      const bool follows = dataset.path.starts_with("val") &&
                           root_.find("train_dataset") != nullptr &&
                           dataset.entry.find("crop_size") == nullptr &&
                           dataset.entry.find("resize_size") == nullptr;
      if (follows) continue;
      if (dataset.entry.find("resize_size") != nullptr && resize > 0)
        set(dataset.path + ".resize_size",
            fmt::to_string(std::llround(crop > 0 ? resize * size / crop : size)));
      set(dataset.path + ".crop_size", text_);
    }
    if (!is_used) reject("the recipe has no dataset whose images are resized");
    const auto model = part_in(root_, "model", registry_.models);
    if (model && model->option("image_size") != nullptr) set(model->path + ".image_size", text_);
  }

  bool set_in_components(const std::string& key) {
    Settings blank;
    if (NamedPart{.component = {.options = blank.describe()}}.option(key) != nullptr ||
        root_.find(key) != nullptr)
      return false;
    bool is_set = false;
    for (const NamedPart& dataset : datasets()) {
      const Option* option = dataset.option(key);
      // An evaluation must not get such an option as `augment`.
      if (option == nullptr || (is_set && std::ranges::count(dataset.component.info.shared_options,
                                                             option->name()) == 0))
        continue;
      set(dataset.path + "." + option->name(), text_);
      is_set = true;
    }
    for (const auto& part : {part_in(root_, "optimizers", registry_.optimizers),
                             part_in(root_, "model", registry_.models)}) {
      if (is_set || !part || part->option(key) == nullptr) continue;
      set(part->path + "." + part->option(key)->name(), text_);
      is_set = true;
    }
    return is_set;
  }

  Node& root_;
  const Registry& registry_;
  std::string origin_;
  std::string text_;
};

}  // namespace

bool apply_shorthand(Node& root, const std::string& assignment, const Registry& registry) {
  const size_t end = assignment.find_first_of("=.");
  return end != std::string::npos && assignment[end] == '=' &&
         Shorthand(root, assignment, registry)
             .apply(std::string(trimmed(assignment.substr(0, end))));
}

}  // namespace stretto::recipes
