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
  /// Unless graphs were `asked_for`, it falls back to eager steps without a warning or an error.
  StepGraphs(Engine& engine, GradientStep& step, bool asked_for)
      : engine_(engine), state_(engine.state()), step_(step), asked_for_(asked_for) {}

  /// Runs the whole step on the state's batch by a graph, or else computes its gradients eagerly.
  /// The first step with each shape is eager, so that everything is allocated before the capture.
  StepResult run(bool may_replay);

  /// Drops the graphs if the device has less free memory than they hold.
  void make_room();
  void clear() { entries_.clear(); }

 private:
  /// What the graphs depend on. If a callback changes any of it, they are captured again.
  struct Structure {
    std::vector<std::shared_ptr<const void>> objects{};
    std::vector<const void*> addresses{};
    std::vector<bool> flags{};
    int64_t revisions = 0;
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
  void follow_structure();
  void report(const std::string& obstacle);
  StepResult run_bucketed(const nn::BucketedBatch& bucketed, bool may_replay);
  StepResult replay_or_compute(bool may_replay);
  std::optional<StepResult> replay();
  bool try_capture(Entry& entry);
  std::string key();
  Entry* entry_for_batch();
  void capture(Entry& entry);

  Engine& engine_;
  State& state_;
  GradientStep& step_;
  bool asked_for_;
  Structure structure_;
  std::string obstacle_;
  std::string reported_;
  bool has_buckets_ = false;
  int64_t steps_ = 0;
  int64_t captures_ = 0;
  int64_t largest_input_ = 0;
  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace stretto
