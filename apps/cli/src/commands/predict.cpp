#include <algorithm>
#include <cmath>

#include "commands/commands.h"
#include "commands/json_line.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "data/text/decoding.h"
#include "stretto/autograd/ops.h"

namespace stretto::recipes::commands {
namespace {

using ClassNames = std::vector<std::string>;

bool is_override(const std::string& argument) {
  const size_t end = argument.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.");
  std::error_code ignored;
  return end > 0 && end != std::string::npos && argument[end] == '=' &&
         !std::filesystem::exists(argument, ignored);
}

ClassNames read_class_list(const std::string& path) {
  ClassNames names;
  for (const std::string& line : split(data::read_text(expand_home(path)), '\n')) {
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
  }
  return names;
}

/// The first list that fits, from the most to the least trustworthy.
ClassNames names_for(size_t outputs, const PredictArguments& arguments, const State& state) {
  if (!arguments.classes.empty()) {
    ClassNames given = read_class_list(arguments.classes);
    require<UsageError>(given.size() == outputs,
                        "{} has {} names, one on each line, but the model has {} outputs",
                        arguments.classes, given.size(), outputs);
    return given;
  }
  ClassNames names = state.class_names;
  if (ClassNames of_data = state.evaluators.at(0).dataloader->dataset()->class_names();
      names.empty() && of_data.size() == outputs) {
    names = std::move(of_data);
    inform("the weights name no classes, so they are taken to be those of the recipe's dataset");
  }
  if (ClassNames words = data::imagenet_classes();
      names.size() == words.size() && names[0] == "n01440764")
    return words;
  if (names.empty())
    warn("nothing names the {} classes, so they are numbered; --classes gives names", outputs);
  while (names.size() < outputs) names.push_back(std::to_string(names.size()));
  return names;
}

/// The best guess, with its name under `key`, and then the `top` ones.
Json guesses_for(const std::string& input, const Tensor& logits, const char* key,
                 const ClassNames& names, int64_t top) {
  require(all(is_finite(logits)).item<bool>(), "the model's outputs for {} are not finite",
          on_one_line(input));
  const Ordered best = topk(softmax(to(logits, DType::float64), 0), std::min(top, logits.numel()));
  Json guesses = Json::array();
  for (int64_t rank = 0; rank < best.indices.numel(); ++rank) {
    const auto index = select(best.indices, 0, rank).item<int64_t>();
    const std::string rounded = fmt::format("{:.6g}", select(best.values, 0, rank).item());
    guesses.push_back(
        {{key, names[index]}, {"index", index}, {"probability", Json::parse(rounded)}});
  }
  Json result = guesses[0];
  result["top"] = guesses;
  return result;
}

/// `logits` are [T, vocabulary], for `ids` [T].
Json fillings_for(const std::string& input, const Tensor& ids, const Tensor& logits,
                  const data::WordPiece& tokenizer, int64_t top) {
  const std::string& mask = tokenizer.tokens()[tokenizer.special().mask];
  const std::vector<int64_t> row = ids.to_vector<int64_t>();
  std::string filled = input;
  Json masks = Json::array();
  size_t at = 0;
  for (int64_t place = 0; place < std::ssize(row); ++place) {
    if (row[place] != tokenizer.special().mask) continue;
    const Tensor known = slice(select(logits, 0, place), 0, 0, tokenizer.size());
    masks.push_back(guesses_for(input, known, "token", tokenizer.tokens(), top));
    const auto token = masks.back()["token"].get<std::string>();
    const std::string word = token.substr(token.starts_with("##") ? 2 : 0);
    at = filled.find(mask, at);
    filled.replace(at, mask.size(), word);
    at += word.size();
  }
  require<UsageError>(!masks.empty(), "{} has no {} to fill{}", in_quotes(input), mask,
                      input.find(mask) != std::string::npos ? " within max_seq_len tokens" : "");
  return {{"output", filled}, {"masks", masks}};
}

class OneSample : public data::Dataset {
 public:
  explicit OneSample(data::Sample sample) : sample_(std::move(sample)) {}
  int64_t size() const override { return 1; }
  data::Sample get(int64_t /*index*/, data::SampleRandom& /*random*/) const override {
    return sample_;
  }

 private:
  data::Sample sample_;
};

/// Null, after a warning, if it cannot be read.
data::LoaderPtr loader_of_input(const data::Dataset& inputs, int64_t index) try {
  data::SampleRandom random(0);
  return data::loader(std::make_shared<OneSample>(inputs.get(index, random)), {.num_workers = 0});
} catch (const Error& error) {
  warn("{}", error.what());
  return nullptr;
}

}  // namespace

void predict(const std::string& source, RecipeOptions options, PredictArguments arguments,
             const Print& print) {
  std::vector<std::string> given;
  for (const std::string& argument : arguments.inputs)
    (is_override(argument) ? options.overrides : given).push_back(argument);
  given.insert(given.end(), arguments.literal_inputs.begin(), arguments.literal_inputs.end());
  const Recipe recipe = trained_recipe(source, options, arguments.weights);
  std::vector<std::string> inputs;
  std::vector<std::string> sources;
  for (const std::string& argument : given) {
    for (Input& input : recipe.inputs_in(argument)) {
      inputs.push_back(std::move(input.value));
      sources.push_back(std::move(input.source));
    }
  }
  TrainerOptions trainer_options = recipe.for_prediction(inputs);
  const std::optional<data::WordPiece> tokenizer = recipe.tokenizer();
  use_weights(trainer_options, arguments.weights);
  trainer_options.loggers.clear();
  Trainer trainer(trainer_options);
  ClassNames names;
  int64_t unread = 0;
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const data::LoaderPtr loader = loader_of_input(*trainer_options.eval_dataloader->dataset(), i);
    if (!loader) {
      ++unread;
      continue;
    }
    const Tensor outputs =
        trainer.predict({.dataloader = loader, .data_spec = trainer_options.eval_data_spec}).at(0);
    const Tensor logits = select(outputs, 0, 0);
    Json line{{"input", inputs[i]}};
    if (!sources[i].empty()) line["source"] = sources[i];
    if (tokenizer && logits.dim() == 2) {
      line.update(
          fillings_for(inputs[i], trainer.state().batch.inputs, logits, *tokenizer, arguments.top));
    } else if (logits.numel() == 1) {  // A regression, of which a softmax would say nothing.
      require(std::isfinite(logits.item()), "the model's output for {} is not finite",
              on_one_line(inputs[i]));
      line["score"] = logits.item();
    } else {
      require<UsageError>(outputs.dim() == 2,
                          "predict needs a classifier, but the model's outputs have shape {}",
                          outputs.shape());
      if (names.empty()) names = names_for(logits.numel(), arguments, trainer.state());
      line.update(guesses_for(inputs[i], logits, "class", names, arguments.top));
    }
    print(json_line(line));
  }
  require(unread == 0, "{} of the {} inputs could not be read", unread, inputs.size());
}

}  // namespace stretto::recipes::commands
