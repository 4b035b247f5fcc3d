#pragma once

#include "stretto/data/vision.h"
#include "stretto/tasks/registry.h"
#include "stretto/trainer/trainer.h"

#pragma GCC visibility push(default)

namespace stretto::recipes {

using tasks::Catalog;
using tasks::CatalogBase;
using tasks::Component;
using tasks::ComponentInfo;
using tasks::Context;
using tasks::NoOptions;

/// All that recipes can name. Its base has the `models`, the `tasks` and the `tokenizers`.
struct Registry : tasks::Registry {
  Catalog<data::DatasetPtr> datasets;
  Catalog<optim::UpdateRule> optimizers;
  Catalog<optim::Scheduler> schedulers;
  Catalog<AlgorithmPtr> algorithms;
  Catalog<CallbackPtr> callbacks;
  Catalog<LoggerDestinationPtr> loggers;
  Catalog<MetricPtr> metrics;
  Catalog<DataSpec> data_specs;
  Catalog<TraceHandlerPtr> trace_handlers;
};

/// Stretto's own components, to which a program may add.
Registry builtin_registry();

}  // namespace stretto::recipes

#pragma GCC visibility pop
