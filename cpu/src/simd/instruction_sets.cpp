#include <hwy/targets.h>

#include <cstdint>

#include "stretto/cpu/backend.h"
#include "support/check.h"
#include "support/text.h"

namespace stretto::cpu {
namespace {

/// The best first. Read once, because choosing one narrows what Highway reports.
const std::vector<int64_t>& available_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::string name_of(int64_t target) {
  const std::string name = lowercase(hwy::TargetName(target));
  if (name.starts_with("avx3")) return "avx512" + name.substr(4);
  return name == "emu128" ? "scalar" : name;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : available_targets()) names.push_back(name_of(target));
  return names;
}

void use_instruction_set(const std::string& name) {
  int64_t better = 0;
  for (const int64_t target : available_targets()) {
    if (name_of(target) == lowercase(name)) {
      hwy::DisableTargets(better);
      return;
    }
    better |= target;
  }
  fail<UsageError>("the instruction set {} is not available; the choices here are {}",
                   in_quotes(name), join(instruction_sets()));
}

std::string instruction_set() { return name_of(hwy::SupportedAndGeneratedTargets().front()); }

}  // namespace stretto::cpu
