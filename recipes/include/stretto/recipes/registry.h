#pragma once

#include <any>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "stretto/core/options.h"
#include "stretto/data/tokenizer.h"
#include "stretto/data/vision.h"
#include "stretto/trainer/trainer.h"

#pragma GCC visibility push(default)

namespace stretto::recipes {

/// What a recipe knows about a component besides its own options.
struct Context {
  std::filesystem::path datadir{};  ///< For datasets.
  Split split = Split::train;       ///< For datasets.
  bool shares_datadir = true;       ///< For datasets: the other split is read from there too.
  /// For a dataset that `reads_inputs`: if there are any, it is to give these, prepared as for
  /// evaluation, and open no data of its own. Its `class_names` then label predictions.
  std::vector<std::string> inputs{};
  /// The recipe's, if it has a dataset that `reads_text`. Without it, such a dataset is to give its
  /// `data::Text`, from which a vocabulary is learned.
  std::optional<data::WordPiece> tokenizer{};
  /// With text: those of the training data, or else of the weights.
  std::vector<std::string> class_names{};
  /// For a dataset that `reads_text`, with no tokenizer: it is to give every text, and needs no
  /// labels.
  bool is_unlabelled = false;
  /// For images: the share of the resized image that the weights' own preprocessing keeps.
  std::optional<double> crop_pct{};
  /// For models: the folder that holds the weights and their config.json, if there is one.
  std::filesystem::path model_folder{};
};

struct ComponentInfo {
  std::string name{};
  std::string summary{};
  std::vector<std::string> aliases{};
  /// For datasets: the options whose default differs in `train_dataset`.
  std::map<std::string, std::string> train_defaults{};
  bool reads_inputs = false;  ///< For datasets; see Context.
  bool reads_text = false;    ///< The same.
  /// For datasets: the options that an evaluation's takes from `train_dataset`, if that has
  /// them and it gives none of its own.
  std::vector<std::string> shared_options{};
};

/// One use of a component: its options, and the means to make it from them.
struct Component {
  ComponentInfo info{};
  std::vector<Option> options{};
  std::function<std::any(const Context&)> make{};
};

struct NoOptions {
  static std::vector<Option> describe() { return {}; }
};

/// The components of one kind, whatever they make.
class CatalogBase {
 public:
  /// Each with its default options, in the order in which they were added.
  std::vector<Component> components() const;

 protected:
  void add_entry(std::function<Component()> entry);

 private:
  std::vector<std::function<Component()>> entries_;
};

template <class Product>
class Catalog : public CatalogBase {
 public:
  /// `make` takes the options, and the Context too if it needs that. `Options` has a member
  /// `describe()`; see Option. A name that is taken is an error.
  template <class Options = NoOptions, class Make>
  void add(const ComponentInfo& info, Make make, const Options& defaults = {}) {
    add_entry([info, make = std::move(make), defaults] {
      const auto options = std::make_shared<Options>(defaults);
      return Component{info, options->describe(), [options, make](const Context& context) {
                         if constexpr (std::is_invocable_v<Make, const Options&, const Context&>) {
                           return std::any(Product(make(*options, context)));
                         } else {
                           return std::any(Product(make(*options)));
                         }
                       }};
    });
  }
};

/// All that recipes can name.
struct Registry {
  Catalog<nn::ModelPtr> models;
  Catalog<data::DatasetPtr> datasets;
  Catalog<optim::UpdateRule> optimizers;
  Catalog<optim::Scheduler> schedulers;
  Catalog<AlgorithmPtr> algorithms;
  Catalog<CallbackPtr> callbacks;
  Catalog<LoggerDestinationPtr> loggers;
  Catalog<MetricPtr> metrics;
  Catalog<DataSpec> data_specs;
  Catalog<TraceHandlerPtr> trace_handlers;
};

/// Stretto's own components, to which a program may add.
Registry builtin_registry();

}  // namespace stretto::recipes

#pragma GCC visibility pop
