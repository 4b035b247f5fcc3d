#include "testing/language.h"

#include <algorithm>

#include "stretto/autograd/ops.h"
#include "testing/methods.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

class BatchRows : public data::Dataset {
 public:
  explicit BatchRows(Batch batch) : batch_(std::move(batch)) {}

  int64_t size() const override { return batch_.size(); }

  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    const Batch row = batch_.map([&](const Tensor& x) { return select(x, 0, index); });
    return {row.inputs, row.targets, row.extras};
  }

 private:
  Batch batch_;
};

}  // namespace

void fill_by_name(const nn::Module& module) {
  nn::Named<Tensor> parameters = module.named_parameters();
  std::ranges::sort(parameters, {}, [](const auto& entry) { return entry.first; });
  for (int64_t seed = 0; const auto& [name, parameter] : parameters) {
    if (parameter.requires_grad()) fill_with_pattern(name, parameter, seed);
    ++seed;
  }
}

Batch token_batch(int64_t rows, int64_t classes) {
  const Shape shape{rows, 16};
  const Tensor columns = arange(16, {.dtype = DType::int64});
  const Tensor is_real = columns < label_pattern({rows, 1}, 1, 11) + 6;
  const Tensor is_scored = logical_and(is_real, pattern(shape, 2) > 0.2);
  return {.inputs = where(is_real, label_pattern(shape, 0, 149) + 1, 0),
          .targets = classes > 0 ? label_pattern({rows}, 3, classes)
                                 : where(is_scored, label_pattern(shape, 3, 12), -100),
          .extras = {{"attention_mask", to(is_real, DType::int64)},
                     {"token_type_ids", to(logical_and(is_real, columns > 4), DType::int64)}}};
}

data::DatasetPtr dataset_of_rows(const Batch& batch) { return std::make_shared<BatchRows>(batch); }

nn::BertOptions small_bert() {
  return {.vocab_size = 150,
          .hidden_size = 16,
          .num_hidden_layers = 2,
          .num_attention_heads = 2,
          .intermediate_size = 24,
          .max_position_embeddings = 16};
}

TrainerOptions small_bert_run(const Time& max_duration, Device device) {
  const nn::ModelPtr model = nn::bert_mlm(small_bert());
  fill_by_name(*model);
  return {.model = model,
          .train_dataloader = data::loader(dataset_of_rows(token_batch(12)),
                                           {.batch_size = 4, .shuffle = true, .num_workers = 0}),
          .eval_dataloader =
              data::loader(dataset_of_rows(token_batch(3)), {.batch_size = 2, .num_workers = 0}),
          .max_duration = max_duration,
          .optimizer = optim::adamw(model->parameters(), {.lr = 2e-3, .eps = 1e-6}),
          .device = device,
          .seed = 5,
          .precision = Precision::fp32};
}

TrainerOptions exact_bert_run(const Time& max_duration) {
  TrainerOptions options = small_bert_run(max_duration);
  nn::BertOptions bert = small_bert();
  bert.hidden_dropout_prob = bert.attention_probs_dropout_prob = 0;
  options.model = nn::bert_mlm(bert);
  options.model->to(DType::float64);
  fill_by_name(*options.model);
  options.optimizer = optim::sgd(options.model->parameters(), {.lr = 0.1});
  options.accumulate_train_batch_on_tokens = true;
  return options;
}

const json& language_options() {
  static const json options = json::parse(R"({
    "alibi": {"train_sequence_length_scaling": 0.5}, "fused_layernorm": {},
    "gated_linear_units": {}, "low_precision_layernorm": {},
    "seq_length_warmup": {"duration": 0.8, "min_seq_length": 4, "max_seq_length": 16, "step_size": 4}
  })");
  return options;
}

void check_bert_run(const json& expected, Device device, DType dtype) {
  INFO(expected["model"].dump(), expected["methods"].dump(), to_string(dtype));
  const bool is_exact = dtype == DType::float64;
  const json& description = expected["model"];
  const Batch batch = token_batch(20, description["options"].value("num_labels", 0));
  const nn::ModelPtr model = make_component(recipes::builtin_registry().models, description);
  model->to(dtype);
  Doubles losses;
  json shapes;
  TrainerOptions options{
      .model = model,
      .train_dataloader = data::loader(dataset_of_rows(batch), {.batch_size = 4}),
      .max_duration = "10ba",
      .optimizer =
          optim::adamw(model->parameters(), {.lr = 2e-3, .eps = 1e-6, .weight_decay = 0.01}),
      .callbacks = {on_event(Event::before_backward,
                             [&](State& state, Logger&) {
                               losses.push_back(state.loss.item());
                               shapes.push_back(
                                   {state.batch.inputs.size(0), state.batch.inputs.size(1)});
                             })},
      .device = device,
      .precision = Precision::fp32};
  for (const json& method : expected["methods"])
    options.algorithms.push_back(make_method(method["name"], method["options"]));
  Trainer trainer(options);
  Strings names;
  for (const auto& [name, value] : model->state_dict()) names.push_back(name);
  REQUIRE(names == expected["parameters"].get<Strings>());
  fill_by_name(*model);
  trainer.fit();
  CHECK(shapes == expected["shapes"]);
  const Tensor ratios = tensor(losses) / tensor(expected["losses"].get<Doubles>());
  // Composer keeps the slopes of ALiBi in float32.
  CHECK(max(abs(ratios - 1)).item() < (is_exact ? 1e-7 : 1e-4));

  model->eval();
  const Batch placed = batch.map([&](const Tensor& x) { return to(x, device); });
  const Tensor logits = model->forward_batch(placed).detach();
  CHECK(fingerprint_error(logits, expected["logits"]) < (is_exact ? 1e-6 : 1e-3));
  size_t compared = 0;
  for (const MetricPtr& metric : {metrics::masked_accuracy(), metrics::language_cross_entropy(),
                                  metrics::language_perplexity(), metrics::f1(),
                                  metrics::binary_f1(), metrics::matthews_correlation()}) {
    if (!expected["metrics"].contains(metric->name())) continue;
    metric->update(logits, placed);
    CHECK(metric->compute().item() ==
          doctest::Approx(expected["metrics"][metric->name()].get<double>()).epsilon(1e-4));
    ++compared;
  }
  CHECK(compared == expected["metrics"].size());
}

std::string predictable_text(int64_t lines) {
  const Strings words{"red", "foxes", "jump", "over", "lazy", "dogs", "and", "then", "sleep"};
  std::string text;
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t word = 0; word < 5 + line % 3; ++word)
      text.append(words[(line * 7 + word) % words.size()]).append(" ");
    text.append(".\n");
  }
  return text;
}

std::string labelled_reviews(int64_t rows) {
  std::string table = "text,label\n";
  for (int64_t row = 0; row < rows; ++row) {
    const bool is_awake = row % 2 == 0;
    table.append(is_awake ? "foxes jump" : "foxes sleep");
    for (int64_t rest = row / 2; rest > 0; rest /= 2)
      table.append(rest % 2 == 0 ? " and" : " then");
    table.append(is_awake ? ",awake\n" : ",asleep\n");
  }
  return table;
}

}  // namespace stretto::testing
