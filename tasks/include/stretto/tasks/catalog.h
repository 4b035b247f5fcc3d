#pragma once

#include <any>
#include <concepts>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/data/text.h"

#pragma GCC visibility push(default)

// Named components with options, which recipes and model folders refer to.
namespace stretto::tasks {

/// The values of options as text, by name. A list has several values, and an unset option none.
using OptionValues = std::map<std::string, std::vector<std::string>>;

/// What a model or a dataset is told besides its own options.
struct Context {
  // For datasets.
  std::filesystem::path datadir{};
  Split split = Split::train;
  bool shares_datadir = true;  ///< The other split is read from the same place.
  /// If there are any, a dataset that `reads_inputs` gives these, prepared as for evaluation, and
  /// opens no data of its own. Its `class_names` then label the predictions.
  std::vector<std::string> inputs{};
  /// A program's own dataset that `reads_text` is to give every `data::Text` in `datadir`, and
  /// needs no labels.
  bool is_unlabelled = false;
  /// The share of a resized image that the weights' own preprocessing keeps.
  std::optional<double> crop_pct{};
  data::LabelKind label_kind = data::LabelKind::one_class;  ///< As the task says.
  /// The `inputs` are one batch of many, so their caller counts the texts that are truncated.
  bool is_one_of_many = false;

  // For datasets and models, if a dataset `reads_text`.
  /// Without one, such a dataset is to give its `data::Text`, from which a vocabulary is learned.
  data::TokenizerPtr tokenizer{};
  std::vector<std::string> class_names{};  ///< Those of the training data, or else of the weights.

  /// For models: the folder that holds the weights and their config.json, if there is one.
  std::filesystem::path model_folder{};
};

struct ComponentInfo {
  std::string name{};
  std::string summary{};
  std::vector<std::string> aliases{};

  // For datasets.
  /// The options whose default differs in `train_dataset`.
  std::map<std::string, std::string> train_defaults{};
  bool reads_inputs = false;  ///< See Context.
  bool reads_text = false;    ///< See Context.
  bool reads_table = false;   ///< Its samples are a table's rows, though they are not texts.
  bool packs_texts = false;   ///< It fills rows with running text, so their length cuts nothing.
  /// The options that an evaluation takes from `train_dataset`, unless it sets them itself.
  std::vector<std::string> shared_options{};

  // For algorithms.
  bool needs_images = false;
  bool needs_classes = false;               ///< The model's task must have classes.
  bool lifts_length_limit = false;          ///< The model then takes texts of any length.
  std::vector<std::string> unsuited_for{};  ///< The models and tasks with which it is refused.

  // For models.
  bool is_language_model = false;  ///< It is an nn::Decoder.
  std::string family{};            ///< Those of one family take each other's weights.
  /// Those that it can be fine-tuned for; by default those with one output for each class or
  /// number.
  std::vector<std::string> tasks{"classification", "multi_label", "regression"};
};

/// One use of a component: its options, and the means to make it from them.
struct Component {
  ComponentInfo info{};
  std::vector<Option> options{};
  std::function<std::any(const Context&)> make{};
  std::any owner{};  ///< For a model: the ArchitecturePtr whose fields the options refer to.
};

struct NoOptions {
  static std::vector<Option> describe() { return {}; }
};

/// The components of one kind, whatever they make. Adding a name that is taken is an error.
class CatalogBase {
 public:
  /// Each with its default options, in the order in which they were added.
  std::vector<Component> components() const;
  /// By its name or an alias.
  std::optional<Component> find(const std::string& name) const;
  std::vector<std::string> names() const;

 protected:
  void add_entry(std::function<Component()> entry);

 private:
  std::vector<std::function<Component()>> entries_;
};

template <class Product>
class Catalog : public CatalogBase {
 public:
  /// Adds a function. `make` takes the options, and the Context too if it needs that. `Options` has
  /// a member `describe()`; see Option.
  template <class Options = NoOptions, class Make>
  void add(const ComponentInfo& info, Make make, const Options& defaults = {}) {
    add_entry([info, make = std::move(make), defaults] {
      const auto options = std::make_shared<Options>(defaults);
      return Component{info, options->describe(), [options, make](const Context& context) {
                         return std::any(Product(call(make, *options, context)));
                       }};
    });
  }

  /// Adds a class that describes its own options.
  template <class Class>
  void add(const ComponentInfo& info) {
    add_entry([info] {
      const auto object = std::make_shared<Class>();
      return Component{info, object->describe(),
                       [object](const Context&) { return std::any(Product(object)); }};
    });
  }

 protected:
  template <class Make, class Options>
  static auto call(const Make& make, const Options& options, const Context& context) {
    if constexpr (std::is_invocable_v<Make, const Options&, const Context&>) {
      return make(options, context);
    } else {
      return make(options);
    }
  }
};

}  // namespace stretto::tasks

#pragma GCC visibility pop
