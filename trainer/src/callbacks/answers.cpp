#include "nn/config_file.h"
#include "nn/decoder_of.h"
#include "stretto/data/conversations.h"
#include "stretto/tasks/generation.h"
#include "stretto/trainer/callbacks.h"
#include "trainer/sample_answers.h"

namespace stretto {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SampleAnswer, question, wanted, before, after)  // NOLINT

std::vector<SampleAnswer> read_sample_answers(const std::filesystem::path& run_directory) {
  const std::filesystem::path file = run_directory / sample_answers_name;
  if (!nn::is_file(file)) return {};
  return nn::read_config(file, [](const nn::Config& all) {
    return all.at("answers").get<std::vector<SampleAnswer>>();
  });
}

namespace callbacks {
namespace {

class SampleAnswers : public Callback {
 public:
  SampleAnswers(data::TokenizerPtr tokenizer, const SampleAnswersOptions& options)
      : tokenizer_(std::move(tokenizer)), options_(checked("sample_answers", options)) {
    require<UsageError>(tokenizer_ != nullptr,
                        "sample_answers: it needs a tokenizer, and so a dataset of conversations");
  }

  bool uses(Event event) const override {
    return event == Event::fit_start || event == Event::fit_end;
  }
  std::vector<Option> describe() override { return options_.describe(); }

  void run_event(Event event, State& state, Logger& /*logger*/) override {
    const bool is_start = event == Event::fit_start;
    if (state.run_directory.empty() || state.communicator->rank() != 0 ||
        (is_start && state.timestamp.batch > 0))
      return;
    const std::vector<data::ConversationRows::Example> examples = held_out_examples(state);
    if (examples.empty()) return;
    const std::vector<Generation> generations = generated(state, examples);
    std::vector<SampleAnswer> answers = read_sample_answers(state.run_directory);
    answers.resize(examples.size());
    for (size_t i = 0; i < answers.size(); ++i) {
      if (is_start || answers[i].question != examples[i].question)
        answers[i] = {examples[i].question, examples[i].answer};
      (is_start ? answers[i].before : answers[i].after) =
          generations[i].text + (generations[i].is_complete ? "" : " \u2026");
    }
    write_file(
        expand_home(state.run_directory) / sample_answers_name,
        nn::Config{{"answers", answers}}.dump(2, ' ', false, nn::Config::error_handler_t::replace) +
            "\n");
  }

 private:
  std::vector<data::ConversationRows::Example> held_out_examples(const State& state) const {
    for (const Evaluator& evaluator : state.evaluators) {
      const auto* rows =
          dynamic_cast<const data::ConversationRows*>(evaluator.dataloader->dataset().get());
      if (rows == nullptr) continue;
      return {rows->examples().begin(),
              rows->examples().begin() + std::min(options_.count, std::ssize(rows->examples()))};
    }
    return {};
  }

  std::vector<Generation> generated(
      const State& state, const std::vector<data::ConversationRows::Example>& examples) const {
    const std::shared_ptr<nn::Decoder> decoder = nn::decoder_of(state.model);
    require<UsageError>(decoder != nullptr, "sample_answers: the model is no language model");
    std::vector<std::vector<int64_t>> prompts;
    prompts.reserve(examples.size());
    for (const auto& example : examples) prompts.push_back(example.prompt);
    const nn::ModeScope modes(*decoder);
    return TextGenerator({.model = decoder, .device = state.device, .precision = state.precision},
                         tokenizer_)
        .generate(prompts, {.max_tokens = options_.max_tokens, .seed = 0});
  }

  data::TokenizerPtr tokenizer_;
  SampleAnswersOptions options_;
};

}  // namespace

std::vector<Option> SampleAnswersOptions::describe() {
  return {{"count", count, "Questions", {Range::between(1, 16)}},
          {"max_tokens", max_tokens, "The longest answer", {Range::at_least(1)}}};
}

CallbackPtr sample_answers(const data::TokenizerPtr& tokenizer,
                           const SampleAnswersOptions& options) {
  return std::make_shared<SampleAnswers>(tokenizer, options);
}

}  // namespace callbacks
}  // namespace stretto
