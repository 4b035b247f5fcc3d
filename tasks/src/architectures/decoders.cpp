#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "builtin.h"
#include "nn/decoder_configs.h"
#include "nn/parameter_listener.h"
#include "tasks/models.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

/// A model is built on the host, in float32.
void check_fits_in_memory(double parameters, int bytes_each = sizeof(float)) {
  const double needed = parameters * bytes_each * nn::share_on_host();
  double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (double of_container = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> of_container)
    memory = std::min(memory, of_container);
  require<UsageError>(
      needed < memory,
      "the model has {:.3g} billion parameters, which need {:.3g} GB of memory, and "
      "this machine has {:.3g} GB",
      parameters / 1e9, needed / 1e9, memory / 1e9);
}

template <class Options, Options (*Read)(const std::filesystem::path&),
          std::shared_ptr<nn::Decoder> (*Make)(const Options&)>
class DecoderArchitecture : public Architecture {
 public:
  std::vector<Option> describe() override { return options_.describe(); }
  std::string model_type() const override { return nn::config_of(options_).at("model_type"); }

  nn::ModelPtr make(const Context& context) const override {
    check_fits_in_memory(checked(model_type(), options_).parameter_count());
    const int64_t tokens = context.tokenizer ? context.tokenizer->size() : 0;
    require<UsageError>(tokens <= options_.vocab_size,
                        "the vocabulary has {} tokens, but the model's vocab_size is {}", tokens,
                        options_.vocab_size);
    return Make(options_);
  }

  ModelConfig read_config(const std::filesystem::path& folder) override {
    Options saved = Read(folder);
    const OptionValues values = values_of(saved.describe());
    return {
        .options = values,
        .max_tokens = std::stoll(
            values.at(values.contains("n_positions") ? "n_positions" : "max_position_embeddings")
                .at(0))};
  }

  bool write_config(const std::filesystem::path& folder, const TrainedModel& model) override {
    nn::Config config = nn::config_of(options_);
    if (model.has_surgery) config["model_type"] = nn::changed_layers_prefix + model_type();
    nn::write_config(folder, config);
    return !model.has_surgery;
  }

 protected:
  Options options_;
};

using Gpt2Architecture = DecoderArchitecture<nn::Gpt2Options, nn::read_gpt2_config, nn::gpt2>;

template <nn::LlamaFamily Family>
struct LlamaArchitecture : DecoderArchitecture<nn::LlamaOptions, nn::read_llama_config, nn::llama> {
  LlamaArchitecture() { options_.family = Family; }
};

ComponentInfo language_model(const char* name, const char* summary) {
  return {.name = name, .summary = summary, .is_language_model = true};
}

}  // namespace

void check_decoder_fits(const std::filesystem::path& folder, int bytes_each) {
  const std::string type = join(config_value(folder, "model_type"));
  if (type == "gpt2")
    check_fits_in_memory(nn::read_gpt2_config(folder).parameter_count(), bytes_each);
  if (std::ranges::count(enum_names(nn::LlamaFamily()), type) > 0)
    check_fits_in_memory(nn::read_llama_config(folder).parameter_count(), bytes_each);
}

void add_decoders(Registry& registry) {
  using enum nn::LlamaFamily;
  registry.models.add<Gpt2Architecture>(language_model("gpt2", "GPT-2, a language model"));
  registry.models.add<LlamaArchitecture<llama>>(
      language_model("llama", "The language models Llama and SmolLM2"));
  registry.models.add<LlamaArchitecture<mistral>>(
      language_model("mistral", "Llama with a sliding window"));
  registry.models.add<LlamaArchitecture<qwen2>>(
      language_model("qwen2", "Llama with biases on its queries, keys and values"));
  registry.models.add<LlamaArchitecture<qwen3>>(
      language_model("qwen3", "Llama with norms on its queries and keys"));
}

}  // namespace stretto::tasks
