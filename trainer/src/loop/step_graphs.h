#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "loop/gradient_step.h"
#include "stretto/runtime/graph.h"

namespace stretto {

/// A fit's captured steps: one for each of the last few shapes of batch, in memory that they share.
class StepGraphs {
 public:
  StepGraphs(Engine& engine, GradientStep& step)
      : engine_(engine), state_(engine.state()), step_(step) {}

  /// Runs the whole step on the state's batch, or returns nothing if the step must run eagerly. The
  /// first step with each shape does, so that everything is allocated before the capture.
  std::optional<StepResult> replay();

  /// Drops the graphs if the device has less free memory than they hold.
  void make_room();
  void clear() { entries_.clear(); }

 private:
  /// What the graphs depend on. If a callback changes any of it, they are captured again.
  struct Structure {
    std::vector<std::shared_ptr<const void>> objects{};
    std::vector<const void*> addresses{};
    std::vector<bool> flags{};
    Precision precision{};

    friend bool operator==(const Structure&, const Structure&) = default;
  };

  struct Entry {
    std::string key;
    std::unique_ptr<Graph> graph{};
    Batch batch{};          // Where the graph reads its inputs,
    nn::Outputs outputs{};  // and where it leaves these.
    Tensor loss{};
    StepResult result{};
    std::vector<Tensor> trained{};  // The parameters that get a gradient.
  };

  Structure structure() const;
  std::string key();
  Entry* entry_for_batch();
  void capture(Entry& entry);

  Engine& engine_;
  State& state_;
  GradientStep& step_;
  Structure structure_;
  std::string obstacle_;
  int64_t largest_input_ = 0;
  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace stretto
