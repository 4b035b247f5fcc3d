#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stretto/nn/model.h"
#include "stretto/tasks/catalog.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// The shorter side is resized to `size / crop_pct`, and the middle `size` pixels are cut out.
struct ImagePreprocessing {
  int64_t size = 224;
  double crop_pct = 0.875;
  bool squash = false;  ///< Both sides are resized.
  std::string interpolation = "bicubic";
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
};

/// What a folder's config.json says about its model.
struct ModelConfig {
  OptionValues options{};  ///< For the architecture.
  /// Those that size its head. Training on other classes leaves them out.
  OptionValues head_options{};
  std::optional<int64_t> num_outputs{};  ///< Of its head.
  std::optional<int64_t> max_tokens{};   ///< The longest row that it takes.
  bool takes_grayscale = false;
};

/// What an architecture is told about a trained model, to describe it in a folder.
struct TrainedModel {
  const nn::Module& network;
  std::vector<std::string> class_names{};  ///< By output, if its outputs are classes.
  bool has_surgery = false;
  std::optional<ImagePreprocessing> images{};  ///< If its inputs can be described so.
};

/// A family of networks: its options, how to build one, and how a model folder describes one. An
/// object holds the options for one network. docs/extending.md has an example.
class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual std::vector<Option> describe() { return {}; }
  virtual nn::ModelPtr make(const Context& context) const = 0;

  /// The "model_type" in the config.json of its folders, whose other keys are then its options. It
  /// is empty if only a run directory can describe the network.
  virtual std::string model_type() const { return {}; }

  // Override these three for a config.json that is laid out in another way.
  /// Whether the folder's config.json is of this architecture.
  virtual bool recognizes(const std::filesystem::path& folder) const;
  /// Throws a UsageError that names any key which changes the results and cannot be followed.
  virtual ModelConfig read_config(const std::filesystem::path& folder);
  /// Returns whether other programs can load the folder.
  virtual bool write_config(const std::filesystem::path& folder, const TrainedModel& model);
};

using ArchitecturePtr = std::shared_ptr<Architecture>;

/// The value of a key in a folder's config.json, as text: several for a list, and none if it is
/// absent or null. Dots in `key` lead into nested objects.
std::vector<std::string> config_value(const std::filesystem::path& folder, const std::string& key);

class ArchitectureCatalog : public Catalog<nn::ModelPtr> {
 public:
  template <std::derived_from<Architecture> Class>
  void add(const ComponentInfo& info) {
    add_architecture(info, [] { return std::make_shared<Class>(); });
  }

  /// For an architecture that is only its options and a function. See Catalog::add.
  template <class Options = NoOptions, class Make>
  void add(const ComponentInfo& info, Make make, const Options& defaults = {}) {
    add_architecture(info, [make = std::move(make), defaults] {
      return std::make_shared<FromFunction<Options, Make>>(defaults, make);
    });
  }

 private:
  template <class Options, class Make>
  class FromFunction : public Architecture {
   public:
    FromFunction(Options options, Make make)
        : options_(std::move(options)), make_(std::move(make)) {}
    std::vector<Option> describe() override { return options_.describe(); }
    nn::ModelPtr make(const Context& context) const override {
      return call(make_, options_, context);
    }

   private:
    Options options_;
    Make make_;
  };

  void add_architecture(const ComponentInfo& info, std::function<ArchitecturePtr()> create);
};

}  // namespace stretto::tasks

#pragma GCC visibility pop
