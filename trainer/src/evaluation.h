#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "trainer/engine.h"

namespace stretto {

/// Logs `values` as "metrics/<label>/<name>".
void log_metric_values(Logger& logger, const std::string& label,
                       const std::map<std::string, LateScalar>& values, LogLevel level);

/// One pass, from eval_start to eval_end. The results go to the state and the loggers.
/// `before_batch` may end it by throwing.
/// It must throw once `stop` has been requested, which ends a wait for a batch.
void evaluate(Engine& engine, Evaluator evaluator, const std::stop_token& stop = {},
              const std::function<void()>& before_batch = {});

std::vector<Tensor> predict(Engine& engine, const PredictOptions& options);

}  // namespace stretto
