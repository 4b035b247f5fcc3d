#include "stretto/data/tokenizer.h"

#include "core/check.h"
#include "core/files.h"

namespace stretto::data {

bool TokenizerFormat::is_in(const std::filesystem::path& folder) const {
  const std::vector<std::string> names = file_names();
  std::error_code ignored;
  return !names.empty() && std::filesystem::exists(expand_home(folder) / names[0], ignored);
}

TokenizerPtr TokenizerFormat::learn(const Dataset& /*texts*/, int64_t /*size*/) const {
  fail<UsageError>("this kind of tokenizer cannot learn a vocabulary; give it one to load");
}

}  // namespace stretto::data
