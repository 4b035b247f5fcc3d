#include "stretto/nn/recurrent.h"

#include "core/check.h"
#include "initial_values.h"
#include "recurrent_steps.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {

Recurrent::Recurrent(Kind kind, const RecurrentOptions& options, bool is_cell)
    : kind_(kind), options_(options) {
  const int64_t hidden = options.hidden_size;
  require<UsageError>(
      options.input_size > 0 && hidden > 0 && options.num_layers > 0,
      "{}: input_size, hidden_size and num_layers must be positive, not {}, {} and {}", name(),
      options.input_size, hidden, options.num_layers);
  require<UsageError>(options.dropout >= 0 && options.dropout <= 1,
                      "{}: the dropout {} is not in [0, 1]", name(), options.dropout);
  const int64_t gates = (kind == Kind::lstm ? 4 : 3) * hidden;
  const int64_t directions = options.bidirectional ? 2 : 1;
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    const std::string suffix =
        is_cell ? "" : fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    const auto add = [&](const char* stem, const Shape& shape) {
      return add_parameter(stem + suffix, default_initial(shape, hidden));
    };
    weights_.push_back(
        {add("weight_ih", {gates, i < directions ? options.input_size : directions * hidden}),
         add("weight_hh", {gates, hidden}), options.bias ? add("bias_ih", {gates}) : Tensor(),
         options.bias ? add("bias_hh", {gates}) : Tensor()});
  }
}

Recurrent::State Recurrent::first_state(const State& given, const Shape& shape,
                                        const Tensor& x) const {
  require(kind_ == Kind::lstm || !given.c.defined(), "gru: it has no state c");
  // Under autocast only the products are narrow, so that rounding does not pile up step by step.
  const TensorOptions options{weights_[0].input.dtype(), x.device()};
  const auto or_zeros = [&](const Tensor& state) {
    if (!state.defined()) return zeros(shape, options);
    require(state.shape() == shape, "{}: an input of shape {} needs a state of shape {}, not {}",
            name(), x.shape(), shape, state.shape());
    return state;
  };
  return {or_zeros(given.h), kind_ == Kind::lstm ? or_zeros(given.c) : Tensor()};
}

Tensor Recurrent::project(const Weights& weights, const Tensor& x) const {
  // An LSTM only ever adds its two biases, so that is done once for all steps.
  const bool joins_biases = kind_ == Kind::lstm && options_.bias;
  return stretto::linear(
      x, weights.input,
      joins_biases ? weights.input_bias + weights.hidden_bias : weights.input_bias);
}

Tensor Recurrent::run_direction(const Weights& weights, const Tensor& x, const Tensor& is_real,
                                bool is_reverse, State& state) const {
  Tensors hidden{weights.hidden};
  autocast_inputs(AutocastRule::narrow, hidden);  // Once, and not at each step.
  const Sequences sequences{project(weights, x), is_real, is_reverse};
  const auto [h, c] = kind_ == Kind::lstm
                          ? run_lstm_steps(sequences, state, hidden[0])
                          : run_gru_steps(sequences, state, hidden[0], weights.hidden_bias);
  state = {h.select(0, is_reverse ? 0 : -1), c};
  return is_real.defined() ? where(is_real, h, 0) : h;
}

LSTMOutput Recurrent::run(const Tensor& x, const RecurrentArguments& arguments) const {
  require(
      x.dim() == 3 && x.size(2) == options_.input_size && x.size(options_.batch_first ? 1 : 0) > 0,
      "{}: needs [{}, {}] with at least one step, not shape {}", name(),
      options_.batch_first ? "N, T" : "T, N", options_.input_size, x.shape());
  Tensor input = options_.batch_first ? x.transpose(0, 1) : x;
  const State first = first_state({arguments.h, arguments.c},
                                  {std::ssize(weights_), input.size(1), options_.hidden_size}, x);
  Tensor is_real;
  if (const Tensor& lengths = arguments.lengths; lengths.defined()) {
    require(lengths.shape() == Shape{input.size(1)} && !is_floating(lengths.dtype()),
            "{}: the lengths must be {} integers, not {} of shape {}", name(), input.size(1),
            lengths.dtype(), lengths.shape());
    if (lengths.device().is_cpu() && !is_tracing()) {
      for (const int64_t length : lengths.to_vector<int64_t>())
        require(length >= 0 && length <= input.size(0),
                "{}: a length of {} is outside the {} steps", name(), length, input.size(0));
    }
    is_real = arange(input.size(0), {.device = x.device()}).reshape({-1, 1, 1}) <
              lengths.to(x.device()).unsqueeze(1);
    input = where(is_real, input, 0);  // A NaN in the padding would reach the weights' gradients.
  }

  Tensors last_h;
  Tensors last_c;
  for (int64_t layer = 0, i = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0) input = stretto::dropout(input, options_.dropout, is_training());
    Tensors directions;
    for (; std::ssize(directions) < (options_.bidirectional ? 2 : 1); ++i) {
      State state{first.h.select(0, i), first.c.defined() ? first.c.select(0, i) : Tensor()};
      directions.push_back(run_direction(weights_[i], input, is_real, !directions.empty(), state));
      last_h.push_back(state.h);
      if (state.c.defined()) last_c.push_back(state.c);
    }
    input = options_.bidirectional ? concatenate(directions, 2) : directions[0];
  }
  return {options_.batch_first ? input.transpose(0, 1) : input, stack(last_h),
          last_c.empty() ? Tensor() : stack(last_c)};
}

Recurrent::State Recurrent::run_cell(const Tensor& x, const State& state) const {
  require(x.dim() == 2 && x.size(1) == options_.input_size, "{}_cell: needs [N, {}], not shape {}",
          name(), options_.input_size, x.shape());
  const Weights& weights = weights_[0];
  const State first = first_state(state, {x.size(0), options_.hidden_size}, x);
  const Tensor projected = project(weights, x);
  return kind_ == Kind::lstm ? lstm_step(projected, first, weights.hidden)
                             : gru_step(projected, first, weights.hidden, weights.hidden_bias);
}

GRUOutput GRU::forward(const Tensor& x, const RecurrentArguments& arguments) const {
  const LSTMOutput result = run(x, arguments);
  return {result.output, result.h};
}

LSTMCell::LSTMCell(const CellOptions& options)
    : Recurrent(Kind::lstm, {options.input_size, options.hidden_size, 1, options.bias}, true) {
  allow_capture();
}

std::pair<Tensor, Tensor> LSTMCell::forward(const Tensor& x, const Tensor& h,
                                            const Tensor& c) const {
  const State next = run_cell(x, {h, c});
  return {next.h, next.c};
}

GRUCell::GRUCell(const CellOptions& options)
    : Recurrent(Kind::gru, {options.input_size, options.hidden_size, 1, options.bias}, true) {
  allow_capture();
}

std::shared_ptr<LSTM> lstm(const RecurrentOptions& options) {
  return std::make_shared<LSTM>(options);
}
std::shared_ptr<GRU> gru(const RecurrentOptions& options) { return std::make_shared<GRU>(options); }
std::shared_ptr<LSTMCell> lstm_cell(const CellOptions& options) {
  return std::make_shared<LSTMCell>(options);
}
std::shared_ptr<GRUCell> gru_cell(const CellOptions& options) {
  return std::make_shared<GRUCell>(options);
}

}  // namespace stretto::nn
