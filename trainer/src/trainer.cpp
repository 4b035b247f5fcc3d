#include "stretto/trainer/trainer.h"

#include <utility>

#include "evaluation.h"
#include "stretto/nn/weights.h"
#include "stretto/runtime/devices.h"
#include "support/check.h"
#include "support/text.h"
#include "trainer_options.h"
#include "training_loop.h"

namespace stretto {
namespace {

State initial_state(const TrainerOptions& options) {
  return {
      .run_name = options.run_name,
      .device = options.device.value_or(best_device()),
      .model = options.model,
      .optimizer = options.optimizer,
      .scheduler = options.scheduler,
      .train_dataloader = options.train_dataloader,
      .eval_dataloader = options.eval_dataloader,
      .max_duration = options.max_duration,
  };
}

}  // namespace

struct Trainer::Impl {
  explicit Impl(TrainerOptions given)
      : options(validated(std::move(given))),
        state(initial_state(options)),
        metrics(options.metrics, options.model),
        engine(state, options) {}

  void seed() const {
    if (options.seed) seed_all(*options.seed);
  }

  void load_weights() const {
    if (options.load_path.empty()) return;
    const auto [missing, unexpected] =
        nn::load_weights(*state.model, options.load_path, {.strict = options.load_strict});
    if (!missing.empty())
      warn("{} lacks these, which keep their values: {}", options.load_path, join(missing));
    if (!unexpected.empty())
      warn("{} also holds these, which are unused: {}", options.load_path, join(unexpected));
  }

  /// Also finds any fault in the schedules while nothing has been trained.
  void prepare_to_train() {
    if (!state.train_dataloader) return;
    state.batches_per_epoch =
        batches_to_use(*state.train_dataloader, options.train_subset_num_batches);
    if (!state.optimizer) state.optimizer = optim::decoupled_sgdw(state.model->parameters());
    if (state.max_duration) state.optimizer->schedule(state.scheduler, state.schedule_clock());
  }

  /// What was logged before a failure is not lost with it.
  template <class Work>
  void with_logs_flushed(const Work& work) {
    try {
      work();
    } catch (...) {
      state.outputs = state.loss = {};
      engine.logger().flush();
      throw;
    }
    engine.logger().flush();
  }

  TrainerOptions options;
  State state;
  MetricSet metrics;
  Engine engine;
};

Trainer::Trainer(TrainerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {
  impl_->seed();
  impl_->engine.run_with_surgery(Event::init);
  impl_->engine.run_with_surgery(Event::before_load);
  impl_->load_weights();
  impl_->engine.run_with_surgery(Event::after_load);
  state().model->to(state().device);
  impl_->prepare_to_train();
  impl_->seed();  // Again, so that how many numbers surgery drew makes no difference to training.
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::fit(const FitOptions& options) {
  State& state = impl_->state;
  check_fit_options(options);
  if (options.train_dataloader) state.train_dataloader = options.train_dataloader;
  require<UsageError>(state.train_dataloader != nullptr, "fit: there is no train_dataloader");
  if (options.scheduler) state.scheduler = options.scheduler;
  if (options.reset_time) {
    state.timestamp = {};
    state.eval_seconds = 0;
  }
  if (options.duration)
    state.max_duration = state.timestamp.get(options.duration->unit()) + *options.duration;
  if (!state.max_duration)
    fail<UsageError>("fit: give the trainer a max_duration, or this fit a duration");
  require<UsageError>(
      !state.is_finished(),
      "fit: max_duration ({}) has been reached; give this fit a duration, or reset_time",
      *state.max_duration);
  impl_->prepare_to_train();
  impl_->with_logs_flushed(
      [&] { TrainingLoop(impl_->engine, impl_->metrics, impl_->options).run(); });
}

MetricValues Trainer::eval(const EvalOptions& options) {
  const data::LoaderPtr loader = options.dataloader ? options.dataloader : state().eval_dataloader;
  require<UsageError>(loader != nullptr, "eval: there is no eval_dataloader");
  const int64_t subset =
      options.subset_num_batches.value_or(impl_->options.eval_subset_num_batches);
  require<UsageError>(subset > 0 || subset == -1,
                      "eval: subset_num_batches must be at least 1, or -1 for all, not {}", subset);
  impl_->with_logs_flushed([&] {
    impl_->engine.run(Event::eval_standalone_start);
    evaluate(impl_->engine, impl_->metrics, *loader, subset, options.label);
    impl_->engine.run(Event::eval_standalone_end);
  });
  return state().eval_metrics[options.label];
}

State& Trainer::state() { return impl_->state; }
const State& Trainer::state() const { return impl_->state; }

}  // namespace stretto
