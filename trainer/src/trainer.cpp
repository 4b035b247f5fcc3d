#include "stretto/trainer/trainer.h"

#include <algorithm>
#include <utility>

#include "batches.h"
#include "best_weights.h"
#include "checkpoint/loading.h"
#include "checkpoint/parts.h"
#include "checkpoint/saver.h"
#include "checkpoint/surgery.h"
#include "class_names.h"
#include "core/check.h"
#include "core/files.h"
#include "core/out_of_memory.h"
#include "core/text.h"
#include "distributed/loading.h"
#include "evaluation.h"
#include "generator_scope.h"
#include "io/digests.h"
#include "io/directory_lock.h"
#include "io/uri.h"
#include "loop/begin_fit.h"
#include "loop/training_loop.h"
#include "nn/saved_weights.h"
#include "optimizers.h"
#include "ranks/agreement.h"
#include "ranks/same_data.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/nn/weights.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/ranks.h"
#include "trainer/checkpoint/snapshot.h"
#include "trainer/run.h"
#include "trainer/trainer_options.h"

namespace stretto {
namespace {

/// The clock for the last batch of the run, as far as that can be known.
optim::ScheduleClock final_clock(const State& state) {
  optim::ScheduleClock clock = state.schedule_clock();
  const int64_t batch_size = global_batch_size(state);
  const int64_t length = clock.max_duration.count();
  const TimeUnit unit = clock.max_duration.unit();
  clock.batch_offset = 0;
  if (unit == TimeUnit::token) {
    clock.timestamp = {.token = length - 1};
    return clock;
  }
  const int64_t batches = unit == TimeUnit::sample ? ceil_div(length, batch_size)
                          : unit == TimeUnit::epoch
                              ? std::min<int64_t>(length, INT32_MAX) * state.batches_per_epoch
                              : length;
  const int64_t last = std::clamp<int64_t>(batches, 1, INT32_MAX) - 1;
  clock.timestamp = {
      .epoch = last / state.batches_per_epoch, .batch = last, .sample = last * batch_size};
  return clock;
}

void check_times(const State& state, const TrainerOptions& options) {
  check_counted("max_duration", state.max_duration.value_or(Time()), state);
  check_counted("iteration_length", state.iteration_length.value_or(Time()), state);
  check_counted("save_interval", options.save_interval, state);
  for (const Evaluator& evaluator : state.evaluators) {
    check_counted("eval_interval", evaluator.eval_interval.value_or(options.eval_interval), state);
  }
}

std::vector<Evaluator> chosen_evaluators(const EvalOptions& wanted, const State& state,
                                         const TrainerOptions& options) {
  std::vector<Evaluator> chosen = state.evaluators;
  if (wanted.dataloader)
    chosen = {{.dataloader = wanted.dataloader, .data_spec = wanted.data_spec}};
  require<UsageError>(!chosen.empty(), "eval: there is no eval_dataloader");
  if (!wanted.label.empty() && chosen.size() > 1) {
    std::erase_if(chosen,
                  [&](const Evaluator& evaluator) { return evaluator.label != wanted.label; });
    require<UsageError>(!chosen.empty(), "eval: no evaluator is labelled {}",
                        in_quotes(wanted.label));
  }
  for (Evaluator& evaluator : chosen) {
    if (!wanted.label.empty()) evaluator.label = wanted.label;
    if (wanted.subset_num_batches) evaluator.subset_num_batches = wanted.subset_num_batches;
    if (!wanted.metrics.empty()) evaluator.metrics = wanted.metrics;
    evaluator = completed(evaluator, options);
    match_classes(state, evaluator);
  }
  return chosen;
}

std::string digest_of_labels(const data::Dataset& dataset) {
  const std::vector<int64_t> labels = dataset.known_labels();
  if (labels.empty()) return "";
  return data::hex_digest(
      "xxh64", {reinterpret_cast<const char*>(labels.data()), std::span(labels).size_bytes()});
}

/// A base class, so that the locks outlast the loggers, which write until they are closed.
struct Locks {
  std::optional<DirectoryLock> run_directory;
  std::optional<DirectoryLock> save_folder;
};

}  // namespace

struct Trainer::Impl : Locks, Run {
  using Run::Run;

  ~Impl() {
    try {
      close_loop();
      leave_sharding();
    } catch (const std::exception& error) {
      warn("the fit did not end cleanly: {}", error.what());
    } catch (...) {
      warn("the fit did not end cleanly");
    }
  }

  bool is_first_rank() const { return state.communicator->rank() == 0; }

  void set_up() {
    broadcast_run_identity(state);
    if (is_first_rank()) open_directories();
    if (options.seed) seed_all(*options.seed);
    engine.run_with_surgery(Event::init);
    engine.run_with_surgery(Event::before_load);
    shard_model(*this);
    std::optional<LoadedFile> file;

    state.class_names = nn::recorded_classes(state.model->metadata());
    while_doing("loading the weights", [&] {
      together(*state.communicator, [&] {
        if (is_first_rank()) file = file_to_start_from(*this, saver ? &saver->folder() : nullptr);
      });
      broadcast_loaded_file(*state.communicator, file);
      if (file) load_model(*this, *file);
    });
    nn::record_classes(state.class_names, state.model->metadata());
    record_surgery(engine);
    state.model->to(state.device);
    prepare_to_train();
    create_generator();
    if (file && file->resumes) resume(*this, *file);
    has_autoresumed = file && file->is_from_folder;
    if (saver && options.autoresume && !has_autoresumed) saver->restore_origin();
    broadcast_run_identity(state);
    engine.run_with_surgery(Event::after_load);
    state.model->to(state.device);
    broadcast_model(*this);
    for (const Evaluator& evaluator : options.evaluators)
      check_same_data(state, evaluator.dataloader);
    check_same_data(state, options.eval_dataloader);
  }

  void open_directories() {
    namespace fs = std::filesystem;
    const fs::path directory = expand_home(options.run_directory);
    const double patience = options.autoresume ? 3 : 0.1;
    if (!directory.empty()) run_directory.emplace(directory, patience);
    if (options.save_folder.empty()) return;
    const fs::path folder = state.output_path(options.save_folder);
    std::error_code ignored;
    const bool is_remote = data::is_uri(options.save_folder);
    if (!is_remote && !fs::equivalent(folder, directory, ignored))
      save_folder.emplace(folder, patience);
    saver = std::make_unique<CheckpointSaver>(*this, open_checkpoint_store(folder.string()));
  }

  /// With a seed, training's random numbers do not depend on how many surgery has drawn.
  void create_generator() {
    Generator& shared = default_generator();
    const Generator own =
        options.seed ? Generator(*options.seed).fork(0) : shared.fork(shared.bits());
    Communicator& ranks = *state.communicator;
    own_generator = generator_for_rank(ranks, gather_generators(ranks, own).front());
  }

  void distribute_optimizers() {
    const optim::DistributionOptions distribution =
        state.communicator->world_size() == 1
            ? optim::DistributionOptions()
            : optim::DistributionOptions{state.communicator, options.zero_stage,
                                         options.ddp_bucket_mib, options.ddp_reduce_in_bf16};
    for (const NamedOptimizer& one : optimizers_of(state)) one.optimizer->distribute(distribution);
  }

  /// It also tries the schedules, so that a fault in one is found before training.
  void prepare_to_train() {
    if (!state.train_dataloader) return;
    check_times(state, options);

    best_metric(state);
    take_training_classes(state);
    label_digest = digest_of_labels(*state.train_dataloader->dataset());
    state.batches_per_epoch = engine.training_batches(options.train_subset_num_batches);
    if (!state.optimizer) state.optimizer = optim::decoupled_sgdw(state.model->parameters());
    check_optimizers_fit_model(state);
    distribute_optimizers();
    const auto has_scheduler = [](const OptimizerGroup& one) {
      return one.group().scheduler != nullptr;
    };
    require<UsageError>(state.scale_schedule_ratio == 1 || state.scheduler ||
                            std::ranges::any_of(groups_of(state), has_scheduler),
                        "scale_schedule_ratio needs a scheduler; without one, change max_duration");
    if (state.is_finished()) return;
    for (const NamedOptimizer& one : optimizers_of(state)) {
      one.optimizer->schedule(state.scheduler, final_clock(state));
      one.optimizer->schedule(state.scheduler, rate_clock());
    }
  }

  /// Drains the device, the logs and the saver, so that their own failures do not surface in a
  /// later call.
  void clean_up_after_failure() {
    state.set_outputs({});
    state.loss = {};
    state.batch = {};
    if (state.status == FitStatus::running) state.status = FitStatus::failed;
    const auto attempt = [](std::string_view what, const auto& action) {
      try {
        action();
      } catch (const std::exception& error) {
        warn("{}: {}", what, error.what());
      } catch (...) {
        warn("{}", what);
      }
    };
    attempt("a later batch failed too", [&] { synchronize(state.device); });
    // The next step then fires fit_start, at which algorithms undo what an evaluation left undone.
    attempt("the fit did not end cleanly", [&] {
      if (loop) std::exchange(loop, nullptr)->close();
    });
    attempt("the last records were not logged", [&] { engine.logger().flush(); });
    attempt("the last checkpoint was not saved", [&] {
      if (saver) saver->wait();
    });
  }

  /// Runs `work`. If that fails here, the other ranks fail too instead of waiting for this one.
  template <class Work>
  void abort_ranks_on_error(const Work& work) const try {
    work();
  } catch (...) {
    has_failed_ranks = true;
    abort_other_ranks(*state.communicator);
    throw;
  }

  void flush() {
    abort_ranks_on_error([&] { engine.logger().flush(); });
  }

  /// Runs `work` with the trainer's generator and kernel policy. A failure still flushes the logs.
  template <class Work>
  void run(const Work& work) {
    require<UsageError>(!engine.is_closed(), "the trainer has been closed");
    const GeneratorScope own_random(own_generator);
    const KernelPolicyScope policy(
        {.tf32 = state.precision == Precision::tf32,
         .deterministic = options.deterministic_mode || kernel_policy().deterministic,
         .autotune = options.autotune.value_or(false),
         .workspace_bytes = options.workspace_mib << 20,
         .direct_convolution = options.direct_convolution || kernel_policy().direct_convolution});
    try {
      abort_ranks_on_error(work);
    } catch (...) {
      clean_up_after_failure();
      throw;
    }
  }

  /// The same, and then waits for what was logged.
  template <class Work>
  void run_and_flush(const Work& work) {
    run(work);
    flush();
  }

  void check_ready(std::string_view call, const FitOptions& fit) const {
    check_fit_options(fit);
    require<UsageError>(state.status != FitStatus::running, "{}: this trainer is already in a fit",
                        call);
    require<UsageError>(!engine.is_closed(), "{}: the trainer has been closed", call);
  }

  void finish_fit() {
    restore_best(*this, saver.get());
    engine.after_fit(exported_weights(*this));
  }

  /// Returns whether there is anything to train.
  bool open_loop(const FitOptions& fit) {
    if (!begin_fit(*this, fit)) {
      if (saver) abort_ranks_on_error([&] { saver->prune(); });
      state.status = FitStatus::finished;
      if (state.has_caught_up) run([&] { finish_fit(); });
      return false;
    }
    state.best.reset();
    const Resumption* saved =
        resumption && resumption->fit_number == progress.fit_number ? &*resumption : nullptr;
    if (saved != nullptr && !saved->class_names.empty()) state.class_names = saved->class_names;
    prepare_to_train();
    if (saved != nullptr) check_resumed_fit(*this, *saved);
    run([&] { loop = std::make_unique<TrainingLoop>(*this, saver.get()); });
    return true;
  }

  bool run_loop(TrainingLoop::Extent extent, const std::stop_token& stop) {
    run([&] {
      std::unique_ptr<TrainingLoop> running = std::move(loop);
      if (while_doing("training", [&] { return running->run(extent, stop); }))
        loop = std::move(running);
      if (state.status == FitStatus::finished) finish_fit();
    });
    if (!loop) flush();  // Between steps, that would wait for the device.
    return loop != nullptr;
  }

  void close_loop() {
    if (loop) run_and_flush([&] { std::exchange(loop, nullptr)->close_on_all_ranks(); });
  }

  /// Another rank may still be reading a sharded model.
  void leave_sharding() {
    if (!has_failed_ranks && !engine.is_closed()) distributed::settle(*state.communicator);
  }

  mutable bool has_failed_ranks = false;
  std::unique_ptr<CheckpointSaver> saver;
  std::unique_ptr<TrainingLoop> loop;  ///< Between the steps of a fit.
};

Trainer::Trainer(TrainerOptions options) {
  if (!options.communicator) options.communicator = launched_ranks(options.dist_timeout);
  const CommunicatorPtr hosts = options.communicator;
  try {
    impl_ = std::make_unique<Impl>(std::move(options));
    impl_->set_up();
  } catch (...) {
    if (impl_) impl_->has_failed_ranks = true;
    abort_other_ranks(impl_ ? *impl_->state.communicator : *hosts);
    throw;
  }
}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::fit(const FitOptions& options) {
  impl_->check_ready("fit", options);
  if (options.duration || options.reset_time || options.scheduler || options.train_dataloader)
    impl_->close_loop();
  if (impl_->loop || impl_->open_loop(options))
    impl_->run_loop(TrainingLoop::Extent::to_the_end, options.stop_token);
}

void Trainer::start_fit(const FitOptions& options) {
  impl_->check_ready("start_fit", options);
  impl_->close_loop();
  if (impl_->open_loop(options))
    impl_->run_loop(TrainingLoop::Extent::no_batch, options.stop_token);
}

bool Trainer::step() {
  impl_->check_ready("step", {});
  if (impl_->loop)
    return impl_->run_loop(TrainingLoop::Extent::one_batch, impl_->loop->stop_token());
  if (state().status == FitStatus::finished && state().is_finished()) return false;
  return impl_->open_loop({}) && impl_->run_loop(TrainingLoop::Extent::one_batch, {});
}

MetricValues Trainer::eval(const EvalOptions& options) {
  const std::vector<Evaluator> evaluators = chosen_evaluators(options, state(), impl_->options);
  impl_->run_and_flush([&] {
    impl_->engine.run(Event::eval_standalone_start);
    for (const Evaluator& evaluator : evaluators) evaluate(impl_->engine, evaluator);
    impl_->engine.run(Event::eval_standalone_end);
  });
  return state().eval_metrics[evaluators.front().label];
}

std::vector<Tensor> Trainer::predict(const PredictOptions& options) {
  check_subset("predict: subset_num_batches", options.subset_num_batches);
  PredictOptions whole = options;
  if (!whole.dataloader) {
    require<UsageError>(!state().evaluators.empty(), "predict: there is no dataloader");
    whole.dataloader = state().evaluators.front().dataloader;
    whole.data_spec = state().evaluators.front().data_spec;
  }
  std::vector<Tensor> outputs;
  impl_->run_and_flush([&] { outputs = stretto::predict(impl_->engine, whole); });
  return outputs;
}

void Trainer::save_checkpoint(const std::filesystem::path& path) {
  require<UsageError>(state().status != FitStatus::running,
                      "save_checkpoint: within a fit, ask for one with save_when");
  impl_->abort_ranks_on_error([&] {
    pack_optimizers(state());
    Checkpoint checkpoint = impl_->is_first_rank() ? snapshot_of_run(*impl_) : Checkpoint();
    add_other_ranks(*impl_, checkpoint);
    if (impl_->is_first_rank())
      write_checkpoint(expand_home(state().run_directory) / expand_home(path), checkpoint);
    state().communicator->barrier();
  });
}

void Trainer::save_weights(const std::filesystem::path& path) {
  if (!impl_->is_first_rank()) return;
  impl_->abort_ranks_on_error([&] {
    write_checkpoint(expand_home(state().run_directory) / expand_home(path),
                     view_of_weights(*impl_));
  });
}

StateDict Trainer::weights() const { return exported_weights(*impl_); }

void Trainer::close() {
  require<UsageError>(state().status != FitStatus::running,
                      "close: the trainer is in a fit; use should_pause");
  impl_->close_loop();
  impl_->leave_sharding();
  impl_->engine.close();
  impl_->save_folder.reset();
  impl_->run_directory.reset();
}

State& Trainer::state() { return impl_->state; }
const State& Trainer::state() const { return impl_->state; }

}  // namespace stretto
