#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "stretto/trainer/trainer.h"
#include "trainer/record_queue.h"

namespace stretto {

class Profiler;

/// Runs algorithms, callbacks and loggers at each event, in their order, and closes them at its
/// end.
class Engine {
 public:
  Engine(State& state, const TrainerOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { close(); }

  void close();
  bool is_closed() const { return is_closed_; }

  void run(Event event);
  /// Runs an event at which the model may change, and then updates the optimizers' parameters.
  void run_with_surgery(Event event);

  /// Adds an algorithm after `init` and `before_load` have passed, and runs it for those.
  void add_late(const AlgorithmPtr& algorithm);
  /// This rank's share of the training loader, after the algorithms have adapted its dataset.
  data::Loader& training_loader();
  /// The number of batches in an epoch. It ends on all ranks when one runs out of data.
  int64_t training_batches(int64_t subset);
  /// See Callback::after_fit.
  void after_fit(const StateDict& weights);
  /// After a failure within a step.
  void abandon_step();
  const std::vector<AlgorithmPtr>& algorithms() const { return algorithms_; }
  /// An algorithm, callback or logger. `group` is "algorithms", "callbacks" or "loggers", and a
  /// repeated `name` gets a suffix such as "#2".
  struct Member {
    std::string group;
    std::string name;
    Participant* participant;
  };
  const std::vector<Member>& members() const { return members_; }

  /// Null for none.
  void set_profiler(Profiler* profiler) { profiler_ = profiler; }

  bool is_used(Event event) const;
  /// The first algorithm, callback or logger that keeps a step from being captured, or null; and
  /// the first event at which it does.
  std::pair<const Participant*, Event> obstacle_to_capture() const;
  /// Calls the algorithms' `match` now for every event of the coming step, and fixes the answers
  /// for that step.
  std::vector<bool> decide_step();

  State& state() { return state_; }
  RecordQueue& logger() { return logger_; }

 private:
  void list_members();
  void run_algorithms(Event event);
  void run_callbacks(const std::vector<CallbackPtr>& group, Event event);
  template <class Work>
  void call(const char* role, const Participant& participant, Event event, const Work& work);
  template <class Work>
  void follow_surgery(const Work& work);

  State& state_;
  std::vector<AlgorithmPtr> algorithms_;
  std::vector<CallbackPtr> callbacks_;
  std::vector<CallbackPtr> loggers_;
  std::vector<Member> members_;
  std::map<std::pair<const Algorithm*, Event>, bool> decided_;
  data::LoaderPtr given_loader_;
  data::LoaderPtr adapted_loader_;
  int64_t shortest_epoch_ = 0;
  RecordQueue logger_;
  Profiler* profiler_ = nullptr;
  bool is_closed_ = false;
};

}  // namespace stretto
