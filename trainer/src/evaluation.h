#pragma once

#include <cstdint>
#include <string>

#include "engine.h"
#include "metric_set.h"

namespace stretto {

/// The loader's batches, or `subset` if that is positive and fewer.
int64_t batches_to_use(const data::Loader& loader, int64_t subset);

Batch to_device(const Batch& batch, Device device);

/// Logs `values` as "metrics/<label>/<name>".
void log_metric_values(Logger& logger, const std::string& label,
                       const std::map<std::string, LateScalar>& values);

/// One pass over `loader`, from eval_start to eval_end. The results go to the state and the
/// loggers.
void evaluate(Engine& engine, MetricSet& metrics, data::Loader& loader, int64_t subset,
              const std::string& label);

}  // namespace stretto
