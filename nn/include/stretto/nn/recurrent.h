#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// Options, initial values and parameter names are PyTorch's. Hold one in an nn::ChildOf to call it.
namespace stretto::nn {

struct RecurrentOptions {
  int64_t input_size = 0;
  int64_t hidden_size = 0;
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Sequences are then [N, T, ...], and not [T, N, ...].
  double dropout = 0;        ///< Between the layers.
  bool bidirectional = false;
};

/// Each is optional.
struct RecurrentArguments {
  Tensor h{};  ///< The first state, [layers × directions, N, hidden_size]; by default zeros.
  Tensor c{};  ///< Likewise, for an LSTM.
  /// Integers [N]. What comes after a sequence's length is ignored, and its output there is 0.
  Tensor lengths{};
};

struct LSTMOutput {
  Tensor output{};  ///< The last layer's, at each step, with the directions side by side.
  Tensor h{};       ///< At the end of each sequence.
  Tensor c{};
};

struct GRUOutput {
  Tensor output{};
  Tensor h{};
};

struct RecurrentState {
  Tensor h{};
  Tensor c{};  ///< Only an LSTM has it.
};

/// What the four recurrent modules share.
class Recurrent : public Module {
 public:
  using Module::forward;

  const RecurrentOptions& options() const { return options_; }

 protected:
  enum class Kind : uint8_t { lstm, gru };
  using State = RecurrentState;

  /// The names of a cell's parameters have no layer's number.
  Recurrent(Kind kind, const RecurrentOptions& options, bool is_cell);

  LSTMOutput run(const Tensor& x, const RecurrentArguments& arguments) const;
  State run_cell(const Tensor& x, const State& state) const;

 private:
  struct Weights {
    Tensor input;
    Tensor hidden;
    Tensor input_bias;
    Tensor hidden_bias;
  };

  const char* name() const { return kind_ == Kind::lstm ? "lstm" : "gru"; }
  State first_state(const State& given, const Shape& shape, const Tensor& x) const;
  Tensor project(const Weights& weights, const Tensor& x) const;
  Tensor run_direction(const Weights& weights, const Tensor& x, const Tensor& is_real,
                       bool is_reverse, State& state) const;

  Kind kind_;
  RecurrentOptions options_;
  std::vector<Weights> weights_;  // For each layer and direction.
};

///     const auto [output, h, c] = lstm_(x, nn::RecurrentArguments{.lengths = lengths});
class LSTM : public Recurrent {
 public:
  explicit LSTM(const RecurrentOptions& options) : Recurrent(Kind::lstm, options, false) {
    allow_capture();
  }
  using Recurrent::forward;
  LSTMOutput forward(const Tensor& x, const RecurrentArguments& arguments = {}) const {
    return run(x, arguments);
  }
};

class GRU : public Recurrent {
 public:
  explicit GRU(const RecurrentOptions& options) : Recurrent(Kind::gru, options, false) {
    allow_capture();
  }
  using Recurrent::forward;
  GRUOutput forward(const Tensor& x, const RecurrentArguments& arguments = {}) const;
};

struct CellOptions {
  int64_t input_size = 0;
  int64_t hidden_size = 0;
  bool bias = true;
};

/// One step, from x [N, input_size] and an optional state [N, hidden_size] to the next h and c.
class LSTMCell : public Recurrent {
 public:
  explicit LSTMCell(const CellOptions& options);
  using Recurrent::forward;
  std::pair<Tensor, Tensor> forward(const Tensor& x, const Tensor& h = {},
                                    const Tensor& c = {}) const;
};

class GRUCell : public Recurrent {
 public:
  explicit GRUCell(const CellOptions& options);
  using Recurrent::forward;
  Tensor forward(const Tensor& x, const Tensor& h = {}) const { return run_cell(x, {h, {}}).h; }
};

std::shared_ptr<LSTM> lstm(const RecurrentOptions& options);
std::shared_ptr<GRU> gru(const RecurrentOptions& options);
std::shared_ptr<LSTMCell> lstm_cell(const CellOptions& options);
std::shared_ptr<GRUCell> gru_cell(const CellOptions& options);

}  // namespace stretto::nn

#pragma GCC visibility pop
