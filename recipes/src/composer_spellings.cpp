#include "composer_spellings.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/check.h"
#include "core/text.h"
#include "stretto/core/options.h"
#include "stretto/optim/schedulers.h"

namespace stretto::recipes {
namespace {

std::optional<Node> take(Node& map, std::string_view key) {
  const auto found = std::ranges::find(map.children, key, &Node::key);
  if (found == map.children.end()) return std::nullopt;
  Node node = std::move(*found);
  map.children.erase(found);
  if (node.kind == Node::Kind::null) return std::nullopt;
  return node;
}

Node scalar_like(const Node& place, std::string text) {
  return {.kind = Node::Kind::scalar,
          .text = std::move(text),
          .origin = place.origin,
          .is_override = place.is_override};
}

bool says_yes(const Node& node) {
  bool value = false;
  try {
    Option(node.key, value, "").set({node.text});
  } catch (const UsageError& error) {
    node.reject(fmt::format("{}: {}", node.key, error.what()));
  }
  return value;
}

/// What the command line set wins over what the file has.
void put(Node& map, const std::string& key, Node value) {
  if (map.kind == Node::Kind::null) map.kind = Node::Kind::map;
  if (const std::optional<Node> present = take(map, key); present && !value.is_override) {
    if (!present->is_override)
      value.reject(fmt::format("this sets {}, which is also given itself", in_quotes(key)));
    value = *present;
  }
  value.key = key;
  map.children.push_back(std::move(value));
}

Node& child(Node& map, const std::string& key, const Node& place) {
  if (map.kind == Node::Kind::null) map.kind = Node::Kind::map;
  if (Node* found = map.find(key)) return *found;
  return map.children.emplace_back(
      Node{.kind = Node::Kind::map, .key = key, .origin = place.origin});
}

/// Null if there is none. Else a mapping of its components, however they were written.
Node* flattened_section(Node& parent, std::string_view key) {
  Node* node = parent.find(key);
  if (node == nullptr || node->kind == Node::Kind::null) return nullptr;
  node->children = entries_of(node);
  node->kind = Node::Kind::map;
  return node;
}

void drop(Node& map, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) take(map, key);
}

/// Python's `streams`, a list or a mapping of them, becomes a list for each of their keys.
void update_streams(Node& dataset) {
  const std::optional<Node> streams = take(dataset, "streams");
  if (!streams) return;
  const std::map<std::string, std::string> defaults{
      {"remote", ""}, {"local", ""}, {"split", ""}, {"repeat", "1"}};
  std::map<std::string, Node> lists;
  for (const Node& stream : streams->children) {
    if (stream.kind != Node::Kind::map)
      stream.reject("streams: expected a mapping, with remote or local");
    for (const Node& entry : stream.children)
      lists.try_emplace(entry.key, Node{.kind = Node::Kind::list, .origin = entry.origin});
  }
  for (auto& [key, list] : lists) {
    for (const Node& stream : streams->children) {
      const Node* value = stream.find(key);
      const bool is_given = value != nullptr && value->kind != Node::Kind::null;
      if (!is_given && !defaults.contains(key))
        stream.reject(
            fmt::format("streams: another stream has {}, so this one needs it", in_quotes(key)));
      list.children.push_back(is_given ? *value : scalar_like(stream, defaults.at(key)));
    }
    put(dataset, key, list);
  }
}

void update_dataset(Node& owner, std::string_view key) {
  Node* section = flattened_section(owner, key);
  if (section == nullptr || section->children.empty()) return;
  Node& dataset = section->children[0];
  if (dataset.key == "mds" || dataset.key == "streaming") update_streams(dataset);
  if (const auto synthetic = take(dataset, "use_synthetic"); synthetic && says_yes(*synthetic)) {
    struct Likeness {
      const char* shape;
      const char* classes;
      const char* training_samples;
      const char* test_samples;
    };
    const Likeness like =
        dataset.key == "imagenet" ? Likeness{"[3, 224, 224]", "1000", "1281167", "50000"}
        : dataset.key.starts_with("cifar")
            ? Likeness{"[3, 32, 32]", dataset.key == "cifar100" ? "100" : "10", "50000", "10000"}
            : Likeness{"[1, 28, 28]", "10", "60000", "10000"};
    assign(dataset, "data_shape", parse_document(like.shape, dataset.origin, false));
    put(dataset, "num_classes", scalar_like(dataset, like.classes));
    put(dataset, "total_dataset_size",
        scalar_like(dataset, key == "train_dataset" ? like.training_samples : like.test_samples));
    if (auto unique = take(dataset, "synthetic_num_unique_samples"))
      put(dataset, "num_unique_samples_to_create", *unique);
    drop(dataset, {"download", "mirror", "augment", "mean", "std", "resize_size", "crop_size"});
    dataset.key = "synthetic";
  }
  drop(dataset, {"synthetic_num_unique_samples", "synthetic_device", "synthetic_memory_format",
                 "use_ffcv", "ffcv_dir", "ffcv_dest", "ffcv_write_dataset"});
  if (dataset.key == "synthetic") drop(dataset, {"device", "memory_format"});
}

void update_model(Node& root) {
  Node* section = flattened_section(root, "model");
  if (section == nullptr || section->children.empty()) return;
  Node& model = section->children[0];
  for (const std::string depth : {"9", "20"}) {
    if (model.key != "resnet" + depth + "_cifar10") continue;
    put(model, "model_name", scalar_like(model, "resnet_" + depth));
    model.key = "resnet_cifar";
  }
  for (const std::string depth : {"18", "34", "50", "101", "152"}) {
    if (model.key != "resnet" + depth) continue;
    put(model, "model_name", scalar_like(model, model.key));
    model.key = model.key.substr(0, model.key.size() - depth.size());
  }
  if (model.key != "resnet") return;
  for (const char* key : {"pretrained", "weights"}) {
    if (const auto wish = take(model, key); wish && lowercase(wish->text) != "false")
      wish->reject(fmt::format(
          "{}: nothing is downloaded; give the weights as load_path, with load_weights_only", key));
  }
}

void update_algorithms(Node& root) {
  Node* section = flattened_section(root, "algorithms");
  if (section == nullptr) return;
  for (Node& algorithm : section->children) {
    if (algorithm.key == "cutmix" || algorithm.key == "mixup") drop(algorithm, {"num_classes"});
    if (algorithm.key == "stochastic_depth") drop(algorithm, {"use_same_gpu_seed"});
    if (algorithm.key == "scale_schedule") drop(algorithm, {"method"});
    if (algorithm.key == "ema") {
      if (const auto wish = take(algorithm, "train_with_ema_weights"); wish && says_yes(*wish))
        wish->reject("train_with_ema_weights: the average is never trained");
    }
    if (algorithm.key != "stochastic_depth" && algorithm.key != "swa" && algorithm.key != "ema")
      continue;
    // These were plain shares of the run.
    for (Node& option : algorithm.children) {
      const bool is_moment =
          option.key == "drop_warmup" || option.key.ends_with("_start") || option.key == "swa_end";
      if (is_moment &&
          parse_number(option.text).value_or(2) <= (option.key == "drop_warmup" ? 1 : 0.9999))
        option.text += "dur";
    }
  }
}

/// Composer 0.3 had PyTorch's arguments. Returns whether this scheduler changes the rate only
/// between epochs, if it says so and that makes a difference.
std::optional<bool> update_scheduler(Node& scheduler, Node& root) {
  drop(scheduler, {"verbose"});
  if (const auto floor = take(scheduler, "eta_min"); floor && parse_number(floor->text) != 0) {
    const Node* optimizers = flattened_section(root, "optimizers");
    const Node* lr = optimizers != nullptr && !optimizers->children.empty()
                         ? optimizers->children[0].find("lr")
                         : nullptr;
    const double initial = lr != nullptr ? parse_number(lr->text).value_or(0) : 0;
    const std::optional<double> least = parse_number(floor->text);
    if (!least || initial <= 0)
      floor->reject("eta_min needs to be a number, and the optimizer to give its lr");
    put(scheduler, "alpha_f", scalar_like(*floor, fmt::to_string(*least / initial)));
  }
  const std::optional<Node> interval = take(scheduler, "interval");
  if (!interval) return std::nullopt;
  const std::string word = lowercase(interval->text);
  if (word.starts_with("epoch"))
    return scheduler.key == "step" || scheduler.key == "multistep" || scheduler.key == "constant"
               ? std::nullopt
               : std::optional(true);
  if (!word.starts_with("step") && !word.starts_with("batch"))
    interval->reject("interval must be epoch or step");
  for (Node& option : scheduler.children) {
    const auto count_batches = [](Node& time) { time.text += parse_number(time.text) ? "ba" : ""; };
    if (option.key == "milestones") std::ranges::for_each(option.children, count_batches);
    if (option.key == "T_max" || option.key == "T_0" || option.key == "step_size" ||
        option.key == "warmup_iters")
      count_batches(option);
  }
  if (scheduler.key == "exponential") put(scheduler, "decay_period", scalar_like(*interval, "1ba"));
  return false;
}

/// In 0.3, which alone had `warmup`, these two started only when that had ended.
void delay_for_warmup(Node& schedulers) {
  const Node* warmup = schedulers.find("warmup");
  if (warmup == nullptr) return;
  const Node* length = warmup->find("warmup_iters");
  const Node delay = length != nullptr
                         ? *length
                         : scalar_like(*warmup, to_string(optim::WarmupOptions().warmup_iters));
  for (Node& other : schedulers.children) {
    const bool waits = other.key == "exponential" ||
                       (other.key == "cosine_decay" && other.find("T_max") != nullptr);
    if (waits && other.find("t_start") == nullptr) put(other, "t_start", delay);
  }
}

void update_schedulers(Node& root) {
  if (flattened_section(root, "schedulers") == nullptr) return;
  Node schedulers = *root.find("schedulers");
  std::optional<bool> by_epoch;
  for (Node& scheduler : schedulers.children) {
    const std::optional<bool> own = update_scheduler(scheduler, root);
    // A finer one decides, since stepping more often changes the coarser one only a little.
    if (own) by_epoch = *own && by_epoch.value_or(true);
  }
  delay_for_warmup(schedulers);
  *root.find("schedulers") = schedulers;
  if (by_epoch.value_or(false))
    put(root, "step_schedulers_every_batch", scalar_like(schedulers, "false"));
}

void update_checkpoints(Node& root) {
  if (const auto unit = take(root, "checkpoint_interval_unit")) {
    if (unit->text != "ep" && unit->text != "it")
      unit->reject("checkpoint_interval_unit must be ep or it");
    const Node count = take(root, "checkpoint_interval").value_or(scalar_like(*unit, "1"));
    put(root, "save_interval", scalar_like(count, count.text + (unit->text == "ep" ? "ep" : "ba")));
  }
  Node* callbacks = flattened_section(root, "callbacks");
  if (callbacks == nullptr || callbacks->find("checkpoint_saver") == nullptr) return;
  Node saver = *callbacks->find("checkpoint_saver");
  take(*callbacks, "checkpoint_saver");
  drop(saver, {"artifact_name", "latest_artifact_name"});
  if (saver.find("folder") == nullptr && saver.find("save_folder") == nullptr &&
      root.find("save_folder") == nullptr) {
    put(saver, "folder", scalar_like(saver, "checkpoints"));
  }
  for (const Node& option : saver.children)
    put(root, option.key.starts_with("save_") ? option.key : "save_" + option.key, option);
}

void update_loggers(Node& root) {
  flattened_section(root, "loggers");
  const std::optional<Node> to_console = take(root, "log_to_console");
  for (const auto& [old, key] : {std::pair("console_log_interval", "log_interval"),
                                 {"console_stream", "stream"},
                                 {"console_log_level", "log_level"}}) {
    const std::optional<Node> value = take(root, old);
    if (value && to_console && says_yes(*to_console))
      put(child(child(root, "loggers", *value), "console", *value), key, *value);
  }
  if (to_console && says_yes(*to_console))
    child(child(root, "loggers", *to_console), "console", *to_console);

  Node* loggers = root.find("loggers");
  if (loggers == nullptr) return;
  for (Node& logger : loggers->children) {
    if (logger.key == "file") drop(logger, {"buffer_size", "every_n_epochs"});
    if (logger.key == "tensorboard" || logger.key == "wandb") drop(logger, {"rank_zero_only"});
    if (logger.key != "wandb") continue;
    if (const auto artifacts = take(logger, "log_artifacts"); artifacts && says_yes(*artifacts))
      artifacts->reject("log_artifacts: no files are sent to Weights & Biases");
    drop(logger, {"log_artifacts_every_n_batches"});
    if (Node* tags = logger.find("tags"); tags != nullptr && tags->kind == Node::Kind::scalar) {
      for (const std::string& tag : split(tags->text, ',')) {
        if (!trimmed(tag).empty())
          tags->children.push_back(scalar_like(*tags, std::string(trimmed(tag))));
      }
      tags->kind = Node::Kind::list;
    }
  }
}

Node& json_handler_of(Node& profiler) {
  if (flattened_section(profiler, "trace_handlers") == nullptr)
    assign(profiler, "trace_handlers",
           parse_document("{json: {}, table: {}}", profiler.origin, false));
  return child(child(profiler, "trace_handlers", profiler), "json", profiler);
}

/// Ops had traces of their own, and the one trace had a name among the trainer's options.
void update_json_handler(Node& profiler) {
  for (const auto& [old, key] : {std::pair("torch_prof_use_gzip", "use_gzip"),
                                 {"torch_prof_folder", "folder"},
                                 {"torch_profiler_trace_dir", "folder"},
                                 {"torch_prof_num_traces_to_keep", "num_traces_to_keep"}}) {
    const std::optional<Node> value = take(profiler, old);
    if (value && (value->is_override || json_handler_of(profiler).find(key) == nullptr))
      put(json_handler_of(profiler), key, *value);
  }
  if (const auto file = take(profiler, "profiler_trace_file")) {
    Node& handler = json_handler_of(profiler);
    const Node* folder = handler.find("folder");
    const std::filesystem::path inside =
        std::filesystem::path(file->text)
            .lexically_proximate(folder != nullptr ? folder->text : "traces");
    put(handler, "merged_trace_filename", scalar_like(*file, inside.string()));
  }
  if (Node* handlers = flattened_section(profiler, "trace_handlers")) {
    for (Node& handler : handlers->children) {
      if (handler.key == "json")
        drop(handler, {"overwrite", "artifact_name", "merged_trace_artifact_name"});
    }
  }
  drop(profiler, {"torch_prof_filename", "torch_prof_artifact_name", "torch_prof_overwrite"});
}

/// Before 0.7 its options were the trainer's.
void update_profiler(Node& root) {
  if (Node* flag = root.find("profiler"); flag != nullptr && flag->kind == Node::Kind::scalar)
    flag->kind = says_yes(*flag) ? Node::Kind::map : Node::Kind::null;
  // Without either of these it was off, whatever the other keys said.
  const auto is_null = [](const Node& entry) {
    return (entry.key == "prof_schedule" || entry.key == "profiler_trace_file") &&
           entry.kind == Node::Kind::null;
  };
  const bool is_off =
      std::ranges::any_of(root.children, is_null) && root.find("profiler") == nullptr;
  for (const Node& entry : std::vector(root.children)) {
    const std::string& key = entry.key;
    const bool is_its = key.starts_with("prof_") || key.starts_with("sys_prof_") ||
                        key.starts_with("torch_prof") || key == "profiler_trace_file";
    if (is_its && take(root, key) && !is_off) put(child(root, "profiler", entry), key, entry);
  }
  Node* profiler = root.find("profiler");
  if (profiler == nullptr || profiler->kind != Node::Kind::map) return;

  for (const char* key : {"prof_trace_handlers", "prof_event_handlers"}) {
    if (const auto handlers = take(*profiler, key)) put(*profiler, "trace_handlers", *handlers);
  }
  for (const char* key : {"prof_schedule", "schedule"}) {
    const std::optional<Node> schedule = take(*profiler, key);
    for (const Node& kind : entries_of(schedule ? &*schedule : nullptr)) {
      if (kind.key != "cyclic") kind.reject("the only schedule of a profiler is cyclic");
      for (const Node& option : kind.children) put(*profiler, option.key, option);
    }
  }
  update_json_handler(*profiler);
}

void update_evaluators(Node& root) {
  Node* evaluators = root.find("evaluators");
  if (evaluators == nullptr) return;
  if (evaluators->kind == Node::Kind::map)
    *evaluators = {.kind = Node::Kind::list,
                   .key = "evaluators",
                   .children = {*evaluators},
                   .origin = evaluators->origin};
  for (Node& item : evaluators->children) {
    if (item.children.size() == 1 && item.children[0].key == "evaluator")
      item = Node(item.children[0]);
    if (const auto names = take(item, "metric_names")) put(item, "metrics", *names);
    update_dataset(item, "eval_dataset");
  }
}

/// Its values become strings, which the trainer reads as it does any option's text.
nlohmann::json as_json(const Node& node) {
  if (node.kind == Node::Kind::null) return nullptr;
  if (node.kind == Node::Kind::scalar) return node.text;
  nlohmann::json all =
      node.kind == Node::Kind::map ? nlohmann::json::object() : nlohmann::json::array();
  for (const Node& entry : node.children)
    (all.is_object() ? all[entry.key] : all.emplace_back()) = as_json(entry);
  return all;
}

/// Returns whether the key is there.
bool put_as_json(Node& root, const std::string& key) {
  std::optional<Node> config = take(root, key);
  if (!config) return false;
  if (config->kind == Node::Kind::map) {
    config = scalar_like(
        *config, as_json(*config).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  put(root, key, *config);
  return true;
}

void update_fsdp(Node& root) {
  if (std::optional<Node> parallelism = take(root, "parallelism_config")) {
    if (const auto fsdp = take(*parallelism, "fsdp")) put(root, "fsdp_config", *fsdp);
    for (const Node& other : parallelism->children) {
      if (other.kind != Node::Kind::null)
        other.reject("parallelism_config: only fsdp is supported");
    }
  }
  put_as_json(root, "fsdp_config");
}

void update_deepspeed(Node& root) {
  if (const auto old = take(root, "deepspeed")) put(root, "deepspeed_config", *old);
  if (!put_as_json(root, "deepspeed_config")) return;
  // Composer has this precision for DeepSpeed alone.
  Node* precision = root.find("precision");
  if (precision != nullptr && lowercase(precision->text) == "fp16") precision->text = "amp_fp16";
}

}  // namespace

Node with_present_spellings(Node root) {
  drop(root, {"log_level", "python_log_level", "save_artifact_name", "save_latest_artifact_name"});
  // These ask for what Stretto lacks, unless they are null.
  std::erase_if(root.children, [](const Node& entry) {
    return entry.kind == Node::Kind::null &&
           (entry.key == "load_object_store" || entry.key == "load_logger_destination");
  });
  if (const Node* store = root.find("load_object_store"))
    store->reject("load_object_store: name the store in load_path, as in s3://bucket/key");
  if (Node* device = root.find("device"); device != nullptr && device->children.size() == 1)
    drop(device->children[0], {"prefetch_in_cuda_stream"});
  update_deepspeed(root);
  update_fsdp(root);
  update_model(root);
  update_algorithms(root);
  update_dataset(root, "train_dataset");
  update_dataset(root, "val_dataset");
  update_evaluators(root);
  update_schedulers(root);
  update_checkpoints(root);
  update_loggers(root);
  update_profiler(root);
  return root;
}

}  // namespace stretto::recipes
