#include "trainer/run.h"

#include <algorithm>

#include "batches.h"
#include "core/check.h"
#include "core/text.h"
#include "io/uri.h"
#include "optimizers.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/launch.h"
#include "trainer/trainer_options.h"

namespace stretto {

Run::Run(TrainerOptions given)
    : options(validated(std::move(given))), state(initial_state(options)), engine(state, options) {}

optim::ScheduleClock Run::rate_clock() const {
  optim::ScheduleClock clock = state.schedule_clock();
  if (options.step_schedulers_every_batch) return clock;
  Timestamp& at = clock.timestamp;
  at.batch -= std::exchange(at.batch_in_epoch, 0);
  at.sample -= std::exchange(at.sample_in_epoch, 0);
  at.token -= std::exchange(at.token_in_epoch, 0);
  return clock;
}

std::vector<double> Run::scheduled_rates() const {
  std::vector<double> rates;
  for (const OptimizerGroup& one : groups_of(state)) {
    const optim::ParameterGroup& group = one.group();
    const optim::Scheduler& scheduler = group.scheduler ? group.scheduler : state.scheduler;
    if (scheduler && (state.is_finished() || !state.train_dataloader)) {
      rates.push_back(one.lr());  // No schedule is asked past the end.
    } else {
      rates.push_back(group.rule.initial_lr() * (scheduler ? scheduler(rate_clock()) : 1));
    }
  }
  return rates;
}

std::map<std::string, std::string> Run::settings() {
  std::map<std::string, std::string> all = options.hyperparameters;
  for (auto& [name, value] : all) value = data::without_secrets(value);
  const auto add = [&](const std::string& prefix, const std::vector<Option>& list) {
    for (const Option& option : list) {
      const std::string& name = option.name();
      const bool is_housekeeping = name.starts_with("save_") || name.starts_with("load_") ||
                                   name == "autoresume" || name == "resume_with_changes" ||
                                   name == "dist_timeout" || name == "run_name";
      if (!prefix.empty() || !is_housekeeping) all[prefix + name] = join(option.get());
    }
  };
  add("", options.describe());
  all["precision"] = to_string(state.precision);
  all["world_size"] = std::to_string(state.communicator->world_size());
  all["device"] = to_string(state.device);
  if (state.device.is_cpu()) all["threads"] = std::to_string(num_threads());
  std::vector<std::string> custom_kernels;
  for (const kernels::Usage& usage : backend_for(state.device).kernels().custom_usage())
    custom_kernels.push_back(fmt::format("{} for {}", usage.name, usage.kernel));
  all["custom_kernels"] = join(custom_kernels);
  if (const data::LoaderPtr& loader = state.train_dataloader) {
    all["train_batch_size"] = std::to_string(global_batch_size(state));
    all["train_samples"] = std::to_string(loader->dataset()->epoch_size());
    all["train_labels"] = label_digest;
    all["train_shuffle"] = fmt::to_string(loader->options().shuffle);
    all["train_drop_last"] = fmt::to_string(loader->options().drop_last);
  }
  for (const OptimizerGroup& one : groups_of(state)) {
    const optim::UpdateRule& rule = one.group().rule;
    std::string group = one.name.empty() ? "optimizer" : "optimizers." + one.name;
    if (one.index > 0) group += fmt::format(".group{}", one.index);
    all[group] = rule.name();
    for (const auto& [name, value] : rule.settings())
      all[fmt::format("{}.{}", group, name)] = value;
  }
  // Surgery comes first, as a checkpoint may have added it at the end.
  std::vector<Engine::Member> members = engine.members();
  std::ranges::stable_partition(members, [](const Engine::Member& member) {
    const auto* algorithm = dynamic_cast<const Algorithm*>(member.participant);
    return algorithm != nullptr && algorithm->is_required_on_load();
  });
  all.insert({{"algorithms", ""}, {"callbacks", ""}});
  for (const auto& [group, name, participant] : members) {
    if (group == "loggers") continue;
    all[group] += (all[group].empty() ? "" : ", ") + name;
    add(fmt::format("{}.{}.", group, name), participant->describe());
  }
  return all;
}

}  // namespace stretto
