#include "stretto/core/kernel_policy.h"

#include <utility>

#include "core/deferral.h"

namespace stretto {
namespace {

thread_local KernelPolicy current;

}  // namespace

const KernelPolicy& kernel_policy() { return current; }

KernelPolicyScope::KernelPolicyScope(const KernelPolicy& policy) : previous_(current) {
  catch_up("a KernelPolicyScope runs eagerly");
  Deferral::pause();
  current = policy;
}

KernelPolicyScope::~KernelPolicyScope() {
  current = previous_;
  Deferral::resume();
}

}  // namespace stretto
