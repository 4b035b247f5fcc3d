#pragma once

#include "stretto/recipes/registry.h"

namespace stretto::recipes {

void add_datasets(Catalog<data::DatasetPtr>& datasets);
void add_text_datasets(Catalog<data::DatasetPtr>& datasets);

}  // namespace stretto::recipes
