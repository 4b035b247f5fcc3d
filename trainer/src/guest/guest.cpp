#include "stretto/trainer/guest.h"

#include <atomic>

#include "core/check.h"
#include "core/yielding.h"
#include "guest/needs.h"
#include "guest/turns.h"
#include "stretto/runtime/devices.h"

namespace stretto {
namespace {

using GuestClock = std::chrono::steady_clock;

/// Gives steps what the budget leaves when the run's first batch starts. A resumed run takes that
/// from its checkpoint, since its own count would differ a little.
class StepAllowance : public Callback {
 public:
  StepAllowance(std::shared_ptr<MemoryMeter> meter, std::optional<int64_t> most_samples)
      : meter_(std::move(meter)), most_samples_(most_samples) {}

  bool uses(Event event) const override { return event == Event::batch_start; }
  void persist(const StateArchive& archive) override { archive.keep("held_bytes", held_); }

  void run_event(Event /*event*/, State& state, Logger& /*logger*/) override {
    if (!held_) held_ = meter_->live_bytes();
    meter_->set_step_allowance(meter_->limit() - *held_);
    if (!state.device_train_microbatch_size) state.device_train_microbatch_size = most_samples_;
  }

 private:
  std::shared_ptr<MemoryMeter> meter_;
  std::optional<int64_t> most_samples_;
  std::optional<int64_t> held_;
};

class LatestValues : public LoggerDestination {
 public:
  bool uses(Event /*event*/) const override { return false; }
  void log_metrics(const LogRecord& record) override {
    for (const auto& [key, value] : record.values) values[key] = value;
  }

  MetricValues values;
};

/// Workers would go on between slices, and outside the budget.
void drop_workers(data::LoaderPtr& loader) {
  if (!loader) return;
  data::LoaderOptions options = loader->options();
  options.num_workers = 0;
  loader = data::loader(loader->dataset(), options);
}

/// A size that the options give becomes the most that a microbatch may have.
void fit_to_memory(TrainerOptions& options, const std::shared_ptr<MemoryMeter>& meter) {
  std::optional<int64_t> most;
  if (const int64_t parts = options.grad_accum.value_or(1); parts > 1)
    most = ceil_div(options.train_dataloader->options().batch_size, parts);
  if (const CountOrAuto size = options.device_train_microbatch_size.value_or("auto");
      !size.is_auto())
    most = size.value_or(1);
  options.grad_accum = 1;
  options.device_train_microbatch_size = options.device_eval_microbatch_size = "auto";
  options.callbacks.push_back(std::make_shared<StepAllowance>(meter, most));
}

}  // namespace

struct GuestTrainer::Impl {
  Impl(const std::function<TrainerOptions()>& make_options, const Budget& budget) {
    require<UsageError>(budget.threads > 0, "a budget needs at least one thread, not {}",
                        budget.threads);
    require<UsageError>(budget.memory_bytes.value_or(1) > 0,
                        "a memory budget must be positive, not {}",
                        budget.memory_bytes.value_or(0));
    threads = budget.threads;
    if (budget.memory_bytes)
      meter = std::make_shared<MemoryMeter>(*budget.memory_bytes - overhead_of(budget));
    run_to_end([&] {
      try {
        set_up(make_options(), budget);
      } catch (...) {
        trainer.reset();
        throw;
      }
    });
  }

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    try {
      if (can_save) pause_and_save();
      run_to_end([&] { trainer.reset(); });
    } catch (const std::exception& error) {
      warn("the fit did not end cleanly: {}", error.what());
    } catch (...) {
      warn("the fit did not end cleanly");
    }
    trainer.reset();
    if (meter) meter->trim();
  }

  void set_up(TrainerOptions options, const Budget& budget) {
    require<UsageError>(options.train_dataloader != nullptr, "a guest needs a train_dataloader");
    if (!options.communicator) options.communicator = single_rank();
    drop_workers(options.train_dataloader);
    drop_workers(options.eval_dataloader);
    for (Evaluator& evaluator : options.evaluators) drop_workers(evaluator.dataloader);
    if (meter) fit_to_memory(options, meter);
    options.loggers.push_back(latest);
    options.should_pause = [this, given = options.should_pause] {
      return wants_pause || (given && given());
    };
    can_save = !options.save_folder.empty();
    trainer = std::make_unique<Trainer>(options);
    if (meter) check_budget(trainer->state(), options, budget, *meter);
  }

  void start(std::function<void()> job) {
    turns.start([this, job = std::move(job)] {
      const ThreadLimit limit(threads);
      const HostSourceScope source(meter.get());
      yield_hook = &yield;  // The thread is ours alone.
      job();
    });
  }

  /// After what is under way.
  void run_to_end(std::function<void()> job) {
    deadline.reset();
    if (turns.is_busy()) turns.resume();
    start(std::move(job));
    turns.resume();
  }

  /// Returns at the end of a batch, or when the time is up.
  void advance(GuestClock::time_point until) {
    deadline = until;
    if (!turns.is_busy()) {
      start([this] {
        trainer->step();
        has_unsaved_work = true;
      });
    }
    turns.resume();
  }

  void pause_and_save() {
    run_to_end([&] {
      if (!std::exchange(has_unsaved_work, false) || is_finished()) return;
      wants_pause = true;
      try {
        trainer->step();
      } catch (...) {
        wants_pause = false;
        throw;
      }
      wants_pause = false;
    });
  }

  bool is_finished() const { return trainer->state().status == FitStatus::finished; }
  bool has_more() const { return turns.is_busy() || !is_finished(); }

  int threads = 1;
  std::shared_ptr<MemoryMeter> meter;
  std::shared_ptr<LatestValues> latest = std::make_shared<LatestValues>();
  std::unique_ptr<Trainer> trainer;
  bool can_save = false;
  bool has_unsaved_work = false;
  bool wants_pause = false;
  std::optional<GuestClock::time_point> deadline;  // Without one, a job runs to its end.
  std::atomic<bool> is_interrupted = false;
  const std::function<void()> yield = [this] {
    if (deadline && (is_interrupted || GuestClock::now() >= *deadline)) turns.suspend();
  };
  Turns turns;
};

GuestTrainer::GuestTrainer(const std::function<TrainerOptions()>& make_options,
                           const Budget& budget)
    : impl_(std::make_unique<Impl>(make_options, budget)) {}

GuestTrainer::GuestTrainer(GuestTrainer&& other) noexcept = default;
GuestTrainer& GuestTrainer::operator=(GuestTrainer&& other) noexcept = default;
GuestTrainer::~GuestTrainer() = default;

bool GuestTrainer::run_for(std::chrono::duration<double> slice) {
  require<UsageError>(slice.count() > 0, "run_for: the slice must be positive, not {} seconds",
                      slice.count());
  constexpr std::chrono::duration<double> longest = std::chrono::years(1);
  const auto end = GuestClock::now() +
                   std::chrono::duration_cast<GuestClock::duration>(std::min(slice, longest));
  do {
    if (!impl_->has_more() || impl_->is_interrupted) break;
    impl_->advance(end);
  } while (GuestClock::now() < end);
  impl_->is_interrupted = false;
  return impl_->has_more();
}

bool GuestTrainer::step() {
  if (impl_->has_more() && !impl_->is_interrupted) impl_->advance(GuestClock::time_point::max());
  impl_->is_interrupted = false;
  return impl_->has_more();
}

void GuestTrainer::interrupt() { impl_->is_interrupted = true; }

void GuestTrainer::save() {
  require<UsageError>(impl_->can_save, "save: the trainer has no save_folder");
  impl_->pause_and_save();
}

void GuestTrainer::between_batches(const std::function<void(Trainer&)>& action) {
  impl_->run_to_end([&] { action(*impl_->trainer); });
}

const State& GuestTrainer::state() const { return impl_->trainer->state(); }
const MetricValues& GuestTrainer::logged() const { return impl_->latest->values; }

}  // namespace stretto
