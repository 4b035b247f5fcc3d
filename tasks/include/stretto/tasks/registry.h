#pragma once

#include "stretto/tasks/architecture.h"
#include "stretto/tasks/task.h"

#pragma GCC visibility push(default)

namespace stretto::tasks {

/// All that a model folder can name. A recipe's registry has these too.
struct Registry {
  ArchitectureCatalog models;
  Catalog<TaskPtr> tasks;
  Catalog<data::TokenizerFormatPtr> tokenizers;
};

/// Stretto's own architectures, tasks and tokenizers, to which a program may add.
Registry builtin_registry();

}  // namespace stretto::tasks

#pragma GCC visibility pop
