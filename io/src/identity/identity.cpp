#include "identity/identity.h"

#include <algorithm>

#include "core/check.h"

namespace stretto::data {

Credentials Identity::current() {
  const std::scoped_lock lock(mutex_);
  if (std::time(nullptr) < renewal_) return kept_;
  try {
    fetch(false);
  } catch (const Error& error) {
    const std::time_t now = std::time(nullptr);
    if (now >= kept_.expiry.value_or(0)) throw;
    warn("{}; the present credentials last a little longer", error.what());
    renewal_ = now + (kept_.expiry.value_or(0) - now) / 2;
  }
  return kept_;
}

bool Identity::renew(const Credentials& refused) {
  const std::scoped_lock lock(mutex_);
  if (kept_ == refused) fetch(true);
  return kept_ != refused;
}

void Identity::fetch(bool was_refused) {
  constexpr std::time_t margin = 240;  // Metadata servers have new ones five minutes ahead.
  kept_ = source_(was_refused);
  const std::time_t now = std::time(nullptr);
  const std::time_t left = kept_.expiry.value_or(now) - now;
  renewal_ = now + left - std::min(margin, left / 2);
}

}  // namespace stretto::data
