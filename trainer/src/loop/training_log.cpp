#include "loop/training_log.h"

namespace stretto {

void log_settings(Run& run) {
  std::map<std::string, std::string> settings = run.settings();
  std::erase_if(settings, [](const auto& entry) { return entry.second.empty(); });
  run.engine.logger().log_hyperparameters(settings);
}

void log_counters(Run& run, int64_t batch_tokens) {
  const Timestamp& now = run.state.timestamp;
  const auto log = [&](const char* key, int64_t count) {
    run.engine.logger().log_metrics({{key, static_cast<double>(count)}}, LogLevel::batch);
  };
  log("time/batch", now.batch);
  log("time/sample", now.sample);
  log("time/batch_in_epoch", now.batch_in_epoch);
  log("time/sample_in_epoch", now.sample_in_epoch);
  if (!run.state.train_data_spec.count_tokens && now.token + batch_tokens == 0) return;
  log("time/token", now.token);
  log("time/token_in_epoch", now.token_in_epoch);
}

void log_epoch_number(Run& run) {
  run.engine.logger().log_metrics({{"time/epoch", static_cast<double>(run.state.timestamp.epoch)}},
                                  LogLevel::epoch);
}

void log_loss_scalers(Run& run) {
  const auto log = [&](const std::string& suffix, const optim::LossScaler& scaler) {
    run.engine.logger().log_metrics({{"trainer/loss_scale" + suffix, scaler.current_scale()},
                                     {"trainer/skipped_steps" + suffix, scaler.skipped_steps()}},
                                    LogLevel::epoch);
  };
  const State& state = run.state;
  if (state.loss_scaler && state.loss_scalers.empty()) log("", *state.loss_scaler);
  for (const auto& [name, scaler] : state.loss_scalers) log("/" + name, *scaler);
}

}  // namespace stretto
