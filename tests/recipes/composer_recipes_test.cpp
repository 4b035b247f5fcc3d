#include "stretto/recipes/recipe.h"
#include "testing/resuming.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

std::string resolved_with(const std::string& yaml, const Strings& overrides = {}) {
  return recipes::Recipe::parse("seed: 1\nmodel: mnist_classifier\n" + yaml, "my.yaml", {overrides})
      .to_yaml();
}

}  // namespace

TEST_CASE("what older releases of Composer laid out differently means the same") {
  const std::vector<std::pair<std::string, std::string>> pairs{
      {"{checkpoint_folder: c, checkpoint_interval_unit: it, checkpoint_interval: 5, "
       "checkpoint_filepath: /f}",
       "{save_folder: c, save_interval: 5ba, load_path: /f}"},
      {"{callbacks: [{checkpoint_saver: {folder: c, save_interval: 2ba, num_checkpoints_to_keep: "
       "1}}]}",
       "{save_folder: c, save_interval: 2ba, save_num_checkpoints_to_keep: 1}"},
      {"{save_compression: bz2, save_latest_filename: null, log_level: INFO}",
       "{save_compression: bzip2, save_latest_filename: ''}"},
      {"{log_to_console: true, console_log_interval: 9ba, console_log_level: EPOCH}",
       "{loggers: {console: {log_interval: 9ba, log_level: epoch}}, progress_bar: false}"},
      {"{loggers: [{file: {filename: stdout, buffer_size: 1, every_n_batches: 9, every_n_epochs: "
       "1}}]}",
       "{loggers: {file: {filename: stdout, log_interval: 9}}}"},
      {"{loggers: {wandb: {tags: 'a, b', log_artifacts: false}}}",
       "{loggers: {wandb: {tags: [a, b]}}}"},
      {"{callbacks: [grad_monitor, {early_stopper: {monitor: A, comp: gt}}]}",
       "{callbacks: [optimizer_monitor, {early_stopper: {monitor: A, comp: greater}}]}"},
      {"{prof_active: 2, sys_prof_net: true, torch_prof_with_flops: false, torch_prof_use_gzip: "
       "true, profiler_trace_file: /t.json}",
       "{profiler: {active: 2, sys_prof_net: true, with_flops: false, trace_handlers: [{json: "
       "{use_gzip: true, merged_trace_filename: /t.json}}, table]}}"},
      {"{prof_schedule: {cyclic: {wait: 3}}, prof_trace_handlers: [{json: {}}]}",
       "{profiler: {wait: 3, trace_handlers: json}}"},
      {"{profiler: true}", "{profiler: {}}"},
      {"{algorithms: [{stochastic_depth: {use_same_gpu_seed: false, drop_warmup: 0.0}}, {cutout: "
       "{n_holes: 2}}, {cutmix: {num_classes: 10}}, {swa: {swa_start: 0.8, anneal_epochs: 3}}, "
       "{ema: {train_with_ema_weights: false}}]}",
       "{algorithms: [stochastic_depth, {cutout: {num_holes: 2}}, cutmix, {swa: {swa_start: "
       "0.8dur, anneal_steps: 3}}, ema]}"},
      {"{prof_schedule: null, sys_prof_cpu: true, load_object_store: null}", "{}"},
      {"{schedulers: [warmup, {exponential: {gamma: 0.5}}]}",
       "{schedulers: [warmup, {exponential: {gamma: 0.5, t_start: 5ba}}]}"},
      {"{datadir: /d, val_dataset: mnist, device: {cpu: {}}}",
       "{val_dataset: {mnist: {datadir: /d}}, device: cpu}"},
      {"{val_dataset: {mnist: {use_synthetic: true, download: true}}}",
       "{val_dataset: {synthetic: {total_dataset_size: 10000, data_shape: [1, 28, 28], device: "
       "cpu}}}"},
      {"{evaluators: [{evaluator: {label: a, eval_dataset: mnist, metric_names: [Accuracy]}}]}",
       "{evaluators: {label: a, eval_dataset: mnist, metrics: accuracy}}"},
      {"{optimizer: {sgd: {lr: 2}}, schedulers: [{warmup: {warmup_iters: 3, interval: step, "
       "verbose: false}}, {cosine_decay: {T_max: 7ep, eta_min: 0.5, interval: step}}]}",
       "{optimizers: {sgd: {lr: 2}}, schedulers: [{warmup: {warmup_iters: 3ba}}, {cosine_decay: "
       "{t_max: 7ep, alpha_f: 0.25, t_start: 3ba}}]}"},
      {"{schedulers: {exponential: {gamma: 0.5, interval: epoch}}}",
       "{schedulers: {exponential: {gamma: 0.5}}, step_schedulers_every_batch: false}"},
  };
  const auto resolve = [](const std::string& yaml) { return resolved_with("<<: " + yaml); };
  for (const auto& [old, present] : pairs) {
    const std::string expected = resolve(present);
    CHECK_MESSAGE((resolve(old) == expected), old);
    CHECK_MESSAGE((recipes::Recipe::parse(expected).to_yaml() == expected), present);
  }
  CHECK(resolved_with("profiler: {active: 9}", {"prof_active=2"}) ==
        resolved_with("profiler: {active: 2}"));
  CHECK_REFUSED(resolved_with("prof_activ: 2"), "my.yaml:3", "'prof_activ' in profiler");
  CHECK(resolved_with("", {"model={resnet101: {pretrained: false}}"}) ==
        resolved_with("", {"model={resnet: {model_name: resnet101}}"}));
  CHECK_REFUSED(resolved_with("", {"model={resnet: {pretrained: true}}"}), "load_path");
  CHECK_REFUSED(resolved_with("save_folder: a\ncallbacks: {checkpoint_saver: {folder: b}}"),
                "my.yaml:4", "save_folder");
  CHECK_REFUSED(resolved_with("grad_accum: some"), "my.yaml:3", "whole number or auto");
  CHECK_REFUSED(resolved_with("device_train_microbatch_size: 0"), "my.yaml:3", "in [1, ");
}

TEST_CASE("a warm-up multiplies, and a cosine can wait for it") {
  const optim::Scheduler schedule =
      optim::product({optim::warmup({.warmup_iters = "2ba", .warmup_factor = 0.5}),
                      optim::cosine_annealing({.t_max = "2ba", .t_start = "2ba"})});
  Doubles factors;
  for (int64_t batch = 0; batch < 5; ++batch)
    factors.push_back(schedule({.timestamp = {.batch = batch}, .max_duration = "5ba"}));
  CHECK(relative_error(tensor(factors), tensor({0.5, 0.75, 1.0, 0.5, 0.0})) < 1e-12);
}

TEST_CASE("a bundled recipe is loaded, edited and trained from C++") {
  const Shell shell;
  recipes::Recipe recipe = recipes::Recipe::load("classify_mnist_cpu");
  recipe.set("max_duration", "2ba")
      .set("train_batch_size", 10)
      .set("optimizers.sgd.lr", 0.05)
      .set("progress_bar", false);
  recipe.set("run_name", "a: b # c")
      .set_yaml("metrics", "[{accuracy: {top_k: 5}}]")
      .add_algorithm("label_smoothing", "{smoothing: 0.2}");
  const std::string before = recipe.to_yaml();
  CHECK_REFUSED(recipe.add_algorithm("blurpol"), "did you mean 'blurpool'");
  CHECK_REFUSED(recipe.set("grad_accum", 0), "setting 'grad_accum'");
  CHECK_REFUSED(recipe.get("optimizers.adam.lr"), "no 'adam'");
  CHECK((recipe.to_yaml() == before &&
         recipe.get("algorithms.label_smoothing.smoothing") == "0.2" &&
         recipe.get("grad_clip_norm").empty()));

  Trainer trainer = recipe.trainer();
  trainer.fit();
  const State& state = trainer.state();
  CHECK((state.timestamp.sample == 20 && state.run_name == "a: b # c" &&
         state.eval_metric("Top5Accuracy") > 0));
  CHECK(state.optimizer->groups()[0].rule.initial_lr() == 0.05);
}

TEST_CASE(
    "the trainer's options all work from a recipe, with their files inside the run directory") {
  const Shell shell;
  const Outcome outcome =
      shell.run({"train", "--run-dir", "run", "-f", shell.directory.write("all.yaml", R"(
model: {resnet_cifar: {model_name: resnet_20}}
train_dataset: {synthetic: {total_dataset_size: 24, data_shape: [3, 8, 8]}}
train_data_spec: {normalize: {mean: 0.1, std: 2}}
evaluators:
  - {label: small, eval_dataset: {synthetic: {total_dataset_size: 5, data_shape: [3, 8, 8]}}, metrics: [confusion_matrix, cross_entropy]}
optimizers: {radam: {lr: 0.01}}
parameter_groups: {match: 'fc.*', optimizers: rmsprop}
schedulers: cosine_decay
algorithms: blurpool
callbacks: [speed_monitor, lr_monitor, memory_monitor, grad_monitor, runtime_estimator, nan_monitor,
            {early_stopper: {monitor: CrossEntropy, patience: 9ep}}, {threshold_stopper: {monitor: CrossEntropy, threshold: 0}}]
loggers: [console, file, tensorboard]
profiler: {active: 1}
dataloader: {persistent_workers: false, timeout: 600}
max_duration: 4ep
scale_schedule_ratio: 0.5
train_batch_size: 8
grad_accum: auto
grad_clip_norm: 1
validate_every_n_batches: 2
save_folder: saved
save_compression: gzip
save_best_metric: small/CrossEntropy
save_num_checkpoints_to_keep: 0
run_name: all
)")});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  const json result = json::parse(outcome.out);
  CHECK((result["time/batch"] == 6 && result["metrics/small/ConfusionMatrix"][9].size() == 10));
  CHECK_MENTIONS(outcome.err, "lr-RMSprop/group1", "waiting for data", "device_transforms");
  CHECK(files_in("run") == Strings{"config.yaml", "logs-rank0.txt", "metrics.jsonl", "report.html",
                                   "review.json", "saved", "tensorboard_logs", "traces",
                                   "weights.safetensors"});
  CHECK(files_in("run/saved") == Strings{"best.safetensors.gz"});
  CHECK(shell.directory.read("run/report.html").find("ConfusionMatrix") == std::string::npos);

  const Outcome evaluated = shell.run(
      {"eval", "-f", "run/config.yaml", "--weights", "run/weights.safetensors", "algorithms=[]"});
  CHECK(json::parse(evaluated.out)["metrics/small/CrossEntropy"] ==
        result["metrics/small/CrossEntropy"]);
  CHECK(shell.run({"eval", "-f", "run/config.yaml", "--weights", "run/saved/best.safetensors.gz"})
            .status == 0);
  CHECK(files_in(".") == Strings{"all.yaml", "data", "run"});
}

}  // namespace stretto::testing
