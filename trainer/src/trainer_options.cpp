#include "trainer/trainer_options.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <random>

#include "batches.h"
#include "core/check.h"
#include "core/text.h"
#include "io/uri.h"
#include "monitored_metric.h"
#include "optimizers.h"
#include "ranks/agreement.h"
#include "stretto/runtime/devices.h"
#include "tasks/metric_set.h"
#include "trainer/ranks/foreign_configs.h"

namespace stretto {
namespace {

OptionRules duration_rules() {
  return {.range = Range::above(0),
          .aliases = {"max_epochs"},
          .units = {TimeUnit::epoch, TimeUnit::batch, TimeUnit::sample, TimeUnit::token,
                    TimeUnit::iteration}};
}

OptionRules subset_rules() { return {.range = Range::at_least(-1)}; }
OptionRules microbatch_rules() { return {.range = Range::between(1, 1e9)}; }

std::vector<Option> describe_training(TrainerOptions& o) {
  return {
      {"run_name", o.run_name, "Names the run, and by default its directory"},
      {"max_duration", o.max_duration, "How long to train", duration_rules()},
      {"seed",
       o.seed,
       "Seeds initial weights, data order, augmentation and algorithms",
       {.range = Range::at_least(0)}},
      {"iteration_length",
       o.iteration_length,
       "What times in iter count",
       {.range = Range::above(0), .units = {TimeUnit::epoch, TimeUnit::token}}},
      {"scale_schedule_ratio",
       o.scale_schedule_ratio,
       "Stretches max_duration and the schedulers' times",
       {.range = Range::above(0)}},
      {"step_schedulers_every_batch", o.step_schedulers_every_batch,
       "If not, the rate changes only between epochs"},
      {"device_train_microbatch_size", o.device_train_microbatch_size,
       "Cut each batch into microbatches of this size, to save memory; auto halves it whenever "
       "memory runs out",
       microbatch_rules()},
      {"grad_accum", o.grad_accum,
       "Cut each batch into this many microbatches; auto adds more when memory runs out",
       microbatch_rules()},
      {"even_microbatches", o.even_microbatches,
       "Even out the microbatches if the last would have one sample, which batch norm cannot take; "
       "by default "
       "true"},
      {"accumulate_train_batch_on_tokens", o.accumulate_train_batch_on_tokens,
       "Weigh microbatches by their tokens if true, or their samples if false; by default by the "
       "labels that the loss counts"},
      {"grad_clip_norm",
       o.grad_clip_norm,
       "Scale the gradients down to at most this joint L2 norm; -1 for no limit",
       {.range = Range::at_least(-1)}},
      {"train_subset_num_batches", o.train_subset_num_batches,
       "End each epoch after this many batches, from 1; -1 for all", subset_rules()},
      {"compute_training_metrics", o.compute_training_metrics,
       "Log the metrics of each training batch too"},
      {"eval_interval", o.eval_interval, "How often to evaluate, besides at the end; 0 for never"},
      {"validate_every_n_epochs",
       o.validate_every_n_epochs,
       "Another way to give eval_interval; 0 or -1 for never",
       {.range = Range::between(-1, 1e15)}},
      {"validate_every_n_batches",
       o.validate_every_n_batches,
       "Evaluate this often as well; 0 or -1 for never",
       {.range = Range::between(-1, 1e15)}},
      {"eval_subset_num_batches", o.eval_subset_num_batches,
       "Evaluate on this many batches, from 1; -1 for all", subset_rules()},
      {"device_eval_microbatch_size", o.device_eval_microbatch_size,
       "Evaluate each batch in pieces of this size, or auto", microbatch_rules()},
      {"precision",
       o.precision,
       "By default fp32 on the CPU and amp on a GPU; amp is bf16 where the device has it",
       {.spellings = {{"bf16", "amp_bf16"}}}},
      {"compile", o.compile,
       "Fuse the elementwise operations and reductions of the model and its loss"},
      {"activation_checkpointing", o.activation_checkpointing,
       "Keep only the input of each of the model's blocks, and compute the rest again in the "
       "backward pass"},
      {"capture_graphs", o.capture_graphs,
       "On a GPU, replay each step as one graph, if all its parts allow that; by default in a run "
       "of 100 batches or more"},
      {"deterministic_mode", o.deterministic_mode,
       "On a GPU, use only kernels that give the same bits every time"},
      {"autotune", o.autotune,
       "On a GPU, time the kernels for each new convolution; by default in a run of 2000 batches "
       "or more, and never in deterministic_mode"},
      {"direct_convolution", o.direct_convolution,
       "Avoid Winograd's convolution, whose rounding follows the largest input nearby"},
      {"workspace_mib",
       o.workspace_mib,
       "On a GPU, the most scratch memory for one convolution",
       {.range = Range::between(0, 1e6)}},
  };
}

std::vector<Option> describe_ranks(TrainerOptions& o) {
  return {
      {"ddp_sync_strategy", o.ddp_sync_strategy,
       "When ranks average their gradients: by default single_auto_sync, or multi_auto_sync with "
       "zero_stage 2 or 3"},
      {"ddp_bucket_mib",
       o.ddp_bucket_mib,
       "Send gradients in pieces of about this size",
       {.range = Range::above(0)}},
      {"ddp_reduce_in_bf16", o.ddp_reduce_in_bf16, "Send gradients in bfloat16"},
      {"sync_batch_norm", o.sync_batch_norm, "Batch norms take their statistics over all ranks"},
      {"zero_stage",
       o.zero_stage,
       "1 divides the optimizer's state among the ranks, 2 the gradients too, and 3 the parameters "
       "too",
       {.range = Range::between(0, 3)}},
      {"zero_replicas",
       o.zero_replicas,
       "At stage 3, the copies of the model that the ranks hold between them; auto for one on each "
       "host",
       {.range = Range::at_least(1)}},
      {"deepspeed_config", o.deepspeed_config,
       "DeepSpeed's JSON, or a file of it, for the stage, precision, clipping and batch sizes"},
      {"fsdp_config", o.fsdp_config, "Composer's settings for FSDP, as a mapping or as JSON"},
      {"dist_timeout",
       o.dist_timeout,
       "Seconds that a rank waits for the others before the run fails",
       {.range = Range::above(0)}},
  };
}

/// Only the first rank logs and profiles, and it reads the checkpoint for all.
void suit_to_ranks(TrainerOptions& o) {
  const int world_size = o.communicator->world_size();
  std::optional<int64_t> batch_size;
  if (o.train_dataloader) batch_size = o.train_dataloader->options().batch_size * world_size;
  apply_deepspeed_config(o, batch_size, world_size);
  apply_fsdp_config(o, world_size);
  require<UsageError>(o.zero_stage == 3 || o.zero_replicas.value_or(0) == 1,
                      "zero_replicas needs zero_stage 3");
  o.load_path = with_first_rank(o.load_path);
  if (o.communicator->rank() == 0) return;
  o.loggers.clear();
  o.profiler.reset();
}

std::vector<Option> describe_checkpoints(TrainerOptions& o) {
  return {
      {"save_folder",
       o.save_folder,
       "A directory or a URI for checkpoints; for the train command, by default checkpoints",
       {.aliases = {"checkpoint_folder"}}},
      {"save_interval",
       o.save_interval,
       "How often to save, besides at the end; 0 for never",
       {.aliases = {"checkpoint_interval"}}},
      {"save_filename",
       o.save_filename,
       "The name of each checkpoint in the folder",
       {.aliases = {"save_name_format"}}},
      {"save_latest_filename",
       o.save_latest_filename,
       "A link to the last checkpoint; empty for none",
       {.aliases = {"save_latest_format"}}},
      {"save_compression",
       o.save_compression,
       "Adds its suffix to the names; a save_filename with such a suffix does the same",
       {.spellings =
            {{"", "none"}, {"gz", "gzip"}, {"bz2", "bzip2"}, {"xz", "lzma"}, {"zst", "zstd"}}}},
      {"save_overwrite", o.save_overwrite,
       "Train even if the folder has checkpoints from later in a run"},
      {"save_weights_only", o.save_weights_only,
       "Save only the model, from which no run can resume"},
      {"save_ignore_keys", o.save_ignore_keys,
       "Patterns for the parts to leave out, as for load_ignore_keys"},
      {"save_num_checkpoints_to_keep",
       o.save_num_checkpoints_to_keep,
       "Delete all but the last few; -1 keeps all",
       {.range = Range::at_least(-1)}},
      {"save_best_metric", o.save_best_metric,
       "Save whenever this metric, or label/metric, is at its best, and end with those weights"},
      {"save_best_comp", o.save_best_comp, "Which way it improves; auto is as the metric declares",
       comparison_rules()},
      {"save_best_filename", o.save_best_filename,
       "A second name for that checkpoint, which is never deleted"},
      {"load_path",
       o.load_path,
       "A checkpoint or weights to start from: a file, a Hugging Face model folder, or a URI",
       {.aliases = {"checkpoint_filepath", "load_path_format"}}},
      {"load_weights_only", o.load_weights_only, "Take only the model's weights from load_path"},
      {"load_strict",
       o.load_strict,
       "Refuse weights with missing or unexpected names",
       {.aliases = {"load_strict_model_weights"}}},
      {"load_ignore_keys", o.load_ignore_keys,
       "Patterns for the parts not to load, such as model/fc.* or optimizers"},
      {"load_exclude_algorithms", o.load_exclude_algorithms,
       "Surgery not to apply, although the weights record it"},
      {"load_chunk_size",
       o.load_chunk_size,
       "Bytes to download at a time",
       {.range = Range::at_least(1)}},
      {"load_progress_bar", o.load_progress_bar, "Show a download's progress on standard error"},
      {"autoresume", o.autoresume,
       "Go on from the last sound checkpoint in save_folder; without one, start from load_path or "
       "afresh"},
      {"resume_with_changes", o.resume_with_changes,
       "Resume even if the training data have other labels, or a plug-in is missing"},
  };
}

void check_saving(const TrainerOptions& o) {
  require<UsageError>(!o.save_filename.empty() && !o.save_filename.starts_with('/') &&
                          o.save_filename.find("..") == std::string::npos,
                      "save_filename must name a file inside save_folder, not {}",
                      in_quotes(o.save_filename));
  for (const std::string& link : {o.save_latest_filename, o.save_best_filename}) {
    require<UsageError>(link != o.save_filename && link.find('/') == std::string::npos &&
                            o.save_latest_filename != o.save_best_filename &&
                            !o.save_best_filename.empty(),
                        "save_latest_filename and save_best_filename must be plain names that "
                        "differ from each other, and from save_filename");
  }
  if (o.save_folder.empty() && (o.save_interval != TrainerOptions().save_interval || o.save_when))
    warn("nothing will be saved: there is no save_folder");
  require<UsageError>(o.load_path.empty() || !o.load_buffer,
                      "give load_path or load_buffer, not both");
  if (o.load_weights_only && o.load_path.empty() && !o.load_buffer)
    warn("load_weights_only does nothing: there is no load_path");
  require<UsageError>(o.save_best_metric.empty() || !o.save_folder.empty(),
                      "save_best_metric needs a save_folder");
  require<UsageError>(
      !o.run_name.empty() ||
          (o.save_folder + o.save_filename).find("{run_name}") == std::string::npos ||
          !o.autoresume,
      "autoresume needs a run_name, since the checkpoints are named after it");
  if (!o.autoresume) return;
  require<UsageError>(!o.save_folder.empty(), "autoresume needs a save_folder");
  require<UsageError>(
      !o.save_weights_only && o.save_num_checkpoints_to_keep != 0,
      "autoresume needs a whole checkpoint, which {} would not leave",
      o.save_weights_only ? "save_weights_only" : "save_num_checkpoints_to_keep: 0");
}

std::string new_run_name(std::random_device& random) {
  constexpr std::array moods{"bright", "brisk",  "calm",  "deep",  "gentle", "grand",
                             "light",  "lively", "merry", "quiet", "slow",   "solemn",
                             "steady", "sweet",  "swift", "warm"};
  constexpr std::array forms{"anthem", "aria",   "ballad",  "canon",  "chorale", "etude",
                             "fugue",  "gigue",  "march",   "minuet", "motet",   "prelude",
                             "rondo",  "sonata", "toccata", "waltz"};
  return fmt::format("{}-{}-{}", std::time(nullptr), moods[random() % moods.size()],
                     forms[random() % forms.size()]);
}

std::optional<Time> scaled_duration(const TrainerOptions& options) {
  if (!options.max_duration) return std::nullopt;
  const Time scaled = *options.max_duration * options.scale_schedule_ratio;
  require<UsageError>(scaled.count() > 0,
                      "scale_schedule_ratio {} leaves nothing of max_duration {}",
                      options.scale_schedule_ratio, *options.max_duration);
  return scaled;
}

std::vector<Evaluator> evaluators_of(const TrainerOptions& options) {
  std::vector<Evaluator> all;
  if (options.eval_dataloader)
    all.push_back(completed(
        {.dataloader = options.eval_dataloader, .data_spec = options.eval_data_spec}, options));
  for (const Evaluator& evaluator : options.evaluators) {
    require<UsageError>(std::ranges::count(all, evaluator.label, &Evaluator::label) == 0,
                        "two evaluators are both labelled {}", in_quotes(evaluator.label));
    all.push_back(completed(evaluator, options));
  }
  return all;
}

}  // namespace

std::vector<std::string> enum_names(Compression /*any*/) {
  return {"none", "gzip", "bzip2", "lzma", "zstd"};
}

std::vector<std::string> enum_names(DdpSyncStrategy /*any*/) {
  return {"single_auto_sync", "multi_auto_sync", "forced_sync"};
}

std::vector<Option> TrainerOptions::describe() {
  std::vector<Option> options = describe_training(*this);
  std::ranges::move(describe_ranks(*this), std::back_inserter(options));
  std::ranges::move(describe_checkpoints(*this), std::back_inserter(options));
  return options;
}

std::vector<Option> Evaluator::describe() {
  return {
      {"label", label, "Its results are logged as metrics/<label>/<metric>", {.required = true}},
      {"eval_interval", eval_interval, "By default the trainer's"},
      {"subset_num_batches", subset_num_batches, "By default eval_subset_num_batches",
       subset_rules()},
      {"device_eval_microbatch_size", device_eval_microbatch_size, "By default the trainer's",
       microbatch_rules()},
  };
}

std::string with_first_rank(std::string path) {
  for (const std::string_view rank : {"{rank}", "{RANK}"}) {
    for (size_t at = 0; (at = path.find(rank)) != std::string::npos;)
      path.replace(at, rank.size(), 1, '0');
  }
  return path;
}

void check_fit_options(FitOptions options) {
  check_options("fit", {{"duration", options.duration, "", duration_rules()}});
}

void check_subset(std::string_view name, int64_t batches) {
  require<UsageError>(batches > 0 || batches == -1, "{} must be at least 1, or -1 for all, not {}",
                      name, batches);
}

void check_counted(std::string_view name, const Time& time, const State& state) {
  require<UsageError>(time.unit() != TimeUnit::token ||
                          counts_tokens(state.train_dataloader, state.train_data_spec),
                      "{} is {}, but nothing counts tokens; give the samples an attention_mask, or "
                      "the train_data_spec a count_tokens",
                      name, time);
  require<UsageError>(time.unit() != TimeUnit::iteration || state.iteration_length,
                      "{} is {}, but there is no iteration_length", name, time);
}

TrainerOptions validated(TrainerOptions options) {
  suit_to_ranks(options);
  check_options("trainer", options.describe());
  check_options("loss_scaler", options.loss_scaler.describe());
  if (options.profiler) {
    check_options("profiler", options.profiler->describe());
    require<UsageError>(std::ranges::count(options.profiler->trace_handlers, nullptr) == 0,
                        "profiler: a trace handler is null");
  }
  require<UsageError>(options.model != nullptr, "trainer: there is no model");
  const auto has_null = [](const auto& list) { return std::ranges::count(list, nullptr) > 0; };
  require<UsageError>(
      !has_null(options.algorithms) && !has_null(options.callbacks) && !has_null(options.loggers),
      "trainer: an algorithm, callback or logger is null");
  check_train_step(options);
  check_metrics(options.metrics, *options.communicator);
  check_subset("train_subset_num_batches", options.train_subset_num_batches);
  check_subset("eval_subset_num_batches", options.eval_subset_num_batches);
  check_saving(options);
  require<UsageError>(
      !data::is_uri(options.run_directory.string()),
      "the run directory must be on the disk, not {}; save_folder takes a URI for the checkpoints",
      data::without_secrets(options.run_directory.string()));

  require<UsageError>(!options.device_train_microbatch_size || options.grad_accum.value_or(0) == 1,
                      "give device_train_microbatch_size or grad_accum, not both");
  if (options.grad_accum.is_auto())
    options.device_train_microbatch_size = std::exchange(options.grad_accum, 1);
  require<UsageError>(
      !options.accumulate_train_batch_on_tokens.value_or(false) ||
          counts_tokens(options.train_dataloader, options.train_data_spec),
      "accumulate_train_batch_on_tokens needs text, or a train_data_spec that counts tokens");
  if (options.grad_clip_norm == -1) options.grad_clip_norm.reset();
  require<UsageError>(options.grad_clip_norm.value_or(1) > 0,
                      "grad_clip_norm must be greater than 0, or -1 for no limit");
  if (options.validate_every_n_epochs) {
    const Time interval(static_cast<double>(*options.validate_every_n_epochs), TimeUnit::epoch);
    require<UsageError>(options.eval_interval == TrainerOptions().eval_interval ||
                            options.eval_interval == interval,
                        "give eval_interval or validate_every_n_epochs, not both");
    options.eval_interval = interval;
  }
  return options;
}

Evaluator completed(Evaluator evaluator, const TrainerOptions& options) {
  const std::string name = "evaluator " + in_quotes(evaluator.label);
  check_options(name, evaluator.describe());
  require<UsageError>(!evaluator.label.empty() && evaluator.label != "train",
                      "an evaluator needs a label, other than 'train'");
  require<UsageError>(evaluator.dataloader != nullptr, "{} has no dataloader", name);
  if (evaluator.metrics.empty()) evaluator.metrics = options.metrics;
  check_metrics(evaluator.metrics, *options.communicator);
  evaluator.dataloader = divided(evaluator.dataloader, *options.communicator);
  evaluator.subset_num_batches =
      evaluator.subset_num_batches.value_or(options.eval_subset_num_batches);
  check_subset(name + ": subset_num_batches", evaluator.subset_num_batches.value_or(-1));
  if (!evaluator.eval_interval && options.eval_interval.value() <= 0 &&
      options.validate_every_n_batches.value_or(0) <= 0)
    evaluator.eval_interval = Time(0, TimeUnit::batch);
  if (!evaluator.device_eval_microbatch_size)
    evaluator.device_eval_microbatch_size = options.device_eval_microbatch_size;
  return evaluator;
}

State initial_state(const TrainerOptions& options) {
  const Communicator& hosts = *options.communicator;
  const Device device = options.device           ? *options.device
                        : hosts.world_size() > 1 ? best_device(hosts.ranks().local_rank)
                                                 : best_device();
  const Precision precision = resolve_precision(options.precision, device);
  const CountOrAuto microbatch = options.device_train_microbatch_size.value_or("auto");
  const auto new_scaler = [&] {
    return precision == Precision::amp_fp16
               ? std::make_shared<optim::LossScaler>(device, options.loss_scaler)
               : nullptr;
  };
  std::map<std::string, std::shared_ptr<optim::LossScaler>> scalers;
  for (const auto& [name, optimizer] : options.optimizers) {
    if (const auto scaler = new_scaler()) scalers[name] = scaler;
  }
  std::random_device random;
  if (options.compile) compile(options.model);
  return {
      .run_name = options.run_name.empty() ? new_run_name(random) : options.run_name,
      .run_id = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()),
      .run_directory = options.run_directory,
      .communicator = join_ranks(options, device),
      .device = device,
      .precision = precision,
      .model = options.model,
      .optimizer =
          options.optimizers.empty() ? options.optimizer : options.optimizers.begin()->second,
      .loss_scaler = scalers.empty() ? new_scaler() : scalers.begin()->second,
      .optimizers = options.optimizers,
      .loss_scalers = scalers,
      .scheduler = options.scheduler,
      .scale_schedule_ratio = options.scale_schedule_ratio,
      .train_dataloader = options.train_dataloader,
      .train_data_spec = options.train_data_spec,
      .evaluators = evaluators_of(options),
      .metrics = options.metrics,
      .device_train_microbatch_size =
          microbatch.is_auto() ? std::nullopt : std::optional(microbatch.value_or(1)),
      .activation_checkpointing = options.activation_checkpointing,
      .compute_training_metrics = options.compute_training_metrics,
      .max_duration = scaled_duration(options),
      .iteration_length = options.iteration_length,
      .best_metric = options.save_best_metric,
      .best_comparison = options.save_best_comp,
  };
}

}  // namespace stretto
