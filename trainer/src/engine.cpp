#include "trainer/engine.h"

#include <algorithm>
#include <exception>

#include "batches.h"
#include "core/check.h"
#include "core/collectives.h"
#include "optimizers.h"
#include "profiler/profiler.h"
#include "ranks/same_data.h"

namespace stretto {
namespace {

/// Closing happens in a destructor, and one failure must not keep the others from closing.
template <class Action>
bool succeeds(const Action& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    warn("while closing the trainer: {}", error.what());
  } catch (...) {
    warn("while closing the trainer: an unknown exception");
  }
  return false;
}

void check_conflicts(const std::vector<AlgorithmPtr>& algorithms) {
  for (const AlgorithmPtr& one : algorithms) {
    for (const AlgorithmPtr& other : algorithms) {
      if (&one == &other) continue;
      const std::string reason = one->interpolates_loss() && other->interpolates_loss()
                                     ? "both interpolate the loss; turn interpolate_loss off in one"
                                     : one->conflict_with(*other);
      require<UsageError>(reason.empty(), "the algorithms {} and {} cannot be combined: {}",
                          one->name(), other->name(), reason);
    }
  }
}

std::vector<Event> step_events(const Participant& participant) {
  std::vector<Event> used;
  for (Event event = Event::before_train_batch; is_within_step(event);
       event = static_cast<Event>(static_cast<int>(event) + 1)) {
    if (participant.uses(event)) used.push_back(event);
  }
  return used;
}

LogLevel level_of(Event event) {
  switch (event) {
    case Event::init:
    case Event::before_load:
    case Event::after_load:
    case Event::fit_start:
    case Event::fit_end:
    case Event::eval_standalone_start:
    case Event::eval_standalone_end:
    case Event::predict_start:
    case Event::predict_end: return LogLevel::fit;
    case Event::iteration_start:
    case Event::iteration_end:
    case Event::iteration_checkpoint:
    case Event::epoch_start:
    case Event::epoch_end:
    case Event::epoch_checkpoint:
    case Event::eval_before_all:
    case Event::eval_start:
    case Event::eval_end:
    case Event::eval_after_all: return LogLevel::epoch;
    default: return LogLevel::batch;
  }
}

}  // namespace

Engine::Engine(State& state, const TrainerOptions& options)
    : state_(state),
      algorithms_(options.algorithms),
      callbacks_(options.callbacks),
      loggers_(options.loggers.begin(), options.loggers.end()),
      logger_(state, options.loggers) {
  check_conflicts(algorithms_);
  list_members();
}

void Engine::list_members() {
  std::ranges::stable_sort(algorithms_, {}, &Algorithm::position);
  members_.clear();
  const auto list = [&](const char* group, const auto& participants) {
    std::map<std::string, int> seen;
    for (const auto& participant : participants) {
      const std::string name = participant->name();
      const int count = ++seen[name];
      members_.push_back(
          {group, count > 1 ? fmt::format("{}#{}", name, count) : name, participant.get()});
    }
  };
  list("algorithms", algorithms_);
  list("callbacks", callbacks_);
  list("loggers", loggers_);
}

void Engine::close() {
  if (std::exchange(is_closed_, true)) return;
  std::vector<CallbackPtr> closed;
  for (const auto* group : {&callbacks_, &loggers_}) {
    succeeds([&] { logger_.flush(); });
    for (const CallbackPtr& callback : *group) {
      if (succeeds([&] { callback->close(state_, logger_); })) closed.push_back(callback);
    }
  }
  for (const CallbackPtr& callback : closed) succeeds([&] { callback->post_close(); });
}

void Engine::run(Event event) {
  logger_.set_default_level(level_of(event));
  if (profiler_ != nullptr) profiler_->end_span_at(event);
  if (event == Event::init) {
    run_callbacks(loggers_, event);
    run_callbacks(callbacks_, event);
    run_algorithms(event);
  } else {
    run_algorithms(event);
    run_callbacks(callbacks_, event);
    run_callbacks(loggers_, event);
  }
  if (profiler_ != nullptr) profiler_->begin_span_at(event);
}

template <class Work>
void Engine::call(const char* role, const Participant& participant, Event event, const Work& work) {
  if (profiler_ == nullptr) return work();
  const std::string name =
      fmt::format("{}/{}/event/{}", role, participant.name(), to_string(event));
  profiler_->begin_span(name, role);
  work();
  profiler_->end_span(name);
}

void Engine::run_callbacks(const std::vector<CallbackPtr>& group, Event event) {
  for (const CallbackPtr& callback : group) {
    if (callback->uses(event))
      call("callback", *callback, event, [&] { callback->run_event(event, state_, logger_); });
  }
}

void Engine::run_algorithms(Event event) {
  if (!is_within_step(event)) decided_.clear();
  std::vector<Algorithm*> matching;
  for (const AlgorithmPtr& algorithm : algorithms_) {
    if (!algorithm->uses(event)) continue;
    const auto decision = decided_.find({algorithm.get(), event});
    if (decision != decided_.end() ? decision->second : algorithm->match(event, state_))
      matching.push_back(algorithm.get());
  }
  if (matching.size() > 1 && to_string(event).starts_with("after_")) std::ranges::reverse(matching);
  for (Algorithm* algorithm : matching) {
    call("algorithm", *algorithm, event, [&] { algorithm->apply(event, state_, logger_); });
  }
}

bool Engine::is_used(Event event) const {
  return std::ranges::any_of(members_,
                             [event](const Member& one) { return one.participant->uses(event); });
}

std::pair<const Participant*, Event> Engine::obstacle_to_capture() const {
  for (const auto& [group, name, participant] : members_) {
    const std::vector<Event> events = step_events(*participant);
    if (!participant->allows_capture() && !events.empty()) return {participant, events.front()};
  }
  return {};
}

std::vector<bool> Engine::decide_step() {
  std::vector<bool> matches;
  for (const AlgorithmPtr& algorithm : algorithms_) {
    for (const Event event : step_events(*algorithm)) {
      matches.push_back(decided_[{algorithm.get(), event}] = algorithm->match(event, state_));
    }
  }
  return matches;
}

template <class Work>
void Engine::follow_surgery(const Work& work) {
  const nn::Named<Tensor> before = state_.model->named_parameters();
  work();
  update_optimizers_after_surgery(state_, before);
}

data::Loader& Engine::training_loader() {
  const data::LoaderPtr& given = state_.train_dataloader;
  if (given == given_loader_) return *adapted_loader_;
  check_same_data(state_, given);
  data::DatasetPtr dataset = given->dataset();
  for (const AlgorithmPtr& algorithm : algorithms_) dataset = algorithm->adapt(dataset);
  adapted_loader_ =
      divided(dataset == given->dataset() ? given : data::loader(dataset, given->options()),
              *state_.communicator);
  shortest_epoch_ = reduced(*state_.communicator, adapted_loader_->size(), ReduceBy::min);
  given_loader_ = given;
  return *adapted_loader_;
}

int64_t Engine::training_batches(int64_t subset) {
  const int64_t own = batches_to_use(training_loader(), subset);
  return std::min(own, shortest_epoch_);
}

void Engine::abandon_step() {
  for (const AlgorithmPtr& algorithm : algorithms_) algorithm->abandon_step(state_);
}

void Engine::run_with_surgery(Event event) {
  follow_surgery([&] { run(event); });
}

void Engine::add_late(const AlgorithmPtr& algorithm) {
  algorithms_.push_back(algorithm);
  list_members();
  for (const Event event : {Event::init, Event::before_load}) {
    if (algorithm->uses(event) && algorithm->match(event, state_))
      follow_surgery([&] { algorithm->apply(event, state_, logger_); });
  }
}

void Engine::after_fit(const StateDict& weights) {
  for (const CallbackPtr& callback : callbacks_) callback->after_fit(state_, weights);
}

}  // namespace stretto
