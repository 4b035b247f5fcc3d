#include <cstdint>

#include "convolution/kept_weights.h"
#include "core/check.h"
#include "core/text.h"
#include "cpu/backend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/instruction_sets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace stretto::cpu::HWY_NAMESPACE {
namespace {

int64_t running_target() { return HWY_TARGET; }

}  // namespace
}  // namespace stretto::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace stretto::cpu {
namespace {

HWY_EXPORT(running_target);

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
      convolution::forget_kept_weights();  // They were rounded by the other instructions.
      return;
    }
    better |= target;
  }
  fail<UsageError>("the instruction set {} is not available; the choices here are {}",
                   in_quotes(name), join(instruction_sets()));
}

std::string instruction_set() { return name_of(HWY_DYNAMIC_DISPATCH(running_target)()); }

}  // namespace stretto::cpu
#endif
