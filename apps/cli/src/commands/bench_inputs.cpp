#include "commands/bench_inputs.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"
#include "tasks/yaml.h"

namespace stretto::recipes::commands {
namespace {

const Option* find_option(const std::vector<Option>& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found != options.end() ? &*found : nullptr;
}

int64_t count_in(const Component& model, std::string_view name, int64_t usual) {
  const Option* option = find_option(model.options, name);
  return option != nullptr && !option->get().empty() ? std::stoll(option->get()[0]) : usual;
}

/// With the vocabulary that the recipe would learn.
Component model_of(const Registry& registry, const Recipe& recipe) {
  const std::string name = yaml::parse_document(recipe.get("model"), "model").children.at(0).key;
  Component model = registry.models.find(name).value_or(Component());
  for (const Option& option : model.options) {
    std::string value = recipe.get(fmt::format("model.{}.{}", name, option.name()));
    if (option.name() == "vocab_size" && !model.info.is_language_model)
      value = recipe.get("tokenizer.vocab_size");
    if (!value.empty()) option.set({value});
  }
  return model;
}

/// The sizes of Llama 2's smallest.
Component llama_7b(Component llama) {
  const std::map<std::string, std::string> sizes{
      {"vocab_size", "32000"},         {"hidden_size", "4096"},
      {"intermediate_size", "11008"},  {"num_hidden_layers", "32"},
      {"num_attention_heads", "32"},   {"num_key_value_heads", "32"},
      {"tie_word_embeddings", "false"}};
  for (const auto& [name, value] : sizes) find_option(llama.options, name)->set({value});
  return llama;
}

}  // namespace

Component find_model(const Registry& registry, const std::string& name) {
  const auto plain = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == '_' || letter == '-'; });
    return lowercase(text);
  };
  std::vector<std::string> known{"cifar10_fast", "smollm2_135m", "vit_base", "llama_7b"};
  if (plain(known[0]) == plain(name)) return find_model(registry, "airbench");
  if (plain(known[1]) == plain(name)) return find_model(registry, "llama");
  if (plain(known[2]) == plain(name)) return find_model(registry, "vit");
  if (plain(known[3]) == plain(name)) return llama_7b(find_model(registry, "llama"));
  if (name == "gpt2") return model_of(registry, Recipe::load("gpt2_124m"));
  for (Component& model : registry.models.components()) {
    if (plain(known.emplace_back(model.info.name)) == plain(name)) return std::move(model);
    const Option* variants = find_option(model.options, "model_name");
    for (const std::string& variant :
         variants != nullptr ? variants->choices() : std::vector<std::string>()) {
      if (plain(known.emplace_back(variant)) != plain(name)) continue;
      variants->set({variant});
      return std::move(model);
    }
  }
  for (const std::string& recipe : bundled_recipes()) {
    if (!recipe.ends_with("_mlm")) continue;
    known.push_back(recipe.substr(0, recipe.rfind('_')));
    if (plain(known.back()) == plain(name) || plain(recipe) == plain(name))
      return model_of(registry, Recipe::load(recipe));
  }
  fail<UsageError>("unknown model {}; {}", in_quotes(name), suggestion(name, known));
}

void make_room_for(int64_t seq_length, const Component& model) {
  for (const char* name : {"max_position_embeddings", "n_positions"}) {
    const Option* positions = find_option(model.options, name);
    if (positions != nullptr && std::stoll(positions->get().at(0)) < seq_length)
      positions->set({std::to_string(seq_length)});
  }
}

Batch random_images(const Component& model, const BenchStepOptions& options, Device device) {
  const int64_t channels = count_in(model, "in_channels", 3);
  const bool is_for_photos = model.info.family == "resnet" || model.info.name == "efficientnet";
  const int64_t usual_side = count_in(model, "image_size",
                                      is_for_photos   ? 224
                                      : channels == 1 ? 28
                                                      : 32);
  const int64_t side = options.image_size > 0 ? options.image_size : usual_side;
  return {.inputs = randn({options.batch_size, channels, side, side},
                          {.device = device, .layout = Layout::channels_last}),
          .targets =
              randint(count_in(model, "num_classes", 10),
                      model.info.tasks[0] == "segmentation" ? Shape{options.batch_size, side, side}
                                                            : Shape{options.batch_size},
                      {.dtype = DType::int64, .device = device})};
}

bool takes_text(const Component& model) {
  return find_option(model.options, "vocab_size") != nullptr;
}

Batch random_tokens(const Component& model, bool is_masked, const BenchStepOptions& options,
                    Device device) {
  const Shape shape{options.batch_size, options.seq_length};
  const auto real = std::llround(static_cast<double>(options.seq_length) * (1 - options.padding));
  const Tensor mask = contiguous(expand(arange(shape[1]) < std::max<int64_t>(real, 1), shape));
  const Tensor ids = randint(count_in(model, "vocab_size", 30522), shape, {DType::int64});
  Batch batch{
      .inputs = ids,
      .targets = is_masked ? where(logical_and(mask, rand(shape) < 0.15), ids, unscored_label)
                           : randint(count_in(model, "num_labels", 2), {shape[0]}, {DType::int64}),
      .extras = {{attention_mask_key, mask}}};
  if (model.info.is_language_model) batch.targets = where(mask, roll(ids, -1, 1), unscored_label);
  if (model.info.is_language_model && options.padding == 0) batch.extras.clear();
  return batch.map([&](const Tensor& x) { return with_mirror(to(x, device), x); });
}

}  // namespace stretto::recipes::commands
