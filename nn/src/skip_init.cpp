#include "skip_init.h"

#include <limits>
#include <utility>

#include "core/check.h"
#include "nn/parameter_listener.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/initializers.h"

namespace stretto::nn {
namespace {

thread_local const SkipInitOptions* skip_init_options = nullptr;

}  // namespace

SkipInit::SkipInit(const SkipInitOptions& options) : options_(options), outer_(skip_init_options) {
  const DType dtype = options.dtype.value_or(DType::float32);
  require<UsageError>(is_floating(dtype), "SkipInit: weights cannot be {}", dtype);
  skip_init_options = &options_;
}

SkipInit::~SkipInit() { skip_init_options = outer_; }

bool is_skipping_init() { return skip_init_options != nullptr; }

double share_on_host() {
  if (is_skipping_init() && !skip_init_options->device.value_or(Device::cpu()).is_cpu()) return 0;
  return ParameterListener::current != nullptr ? ParameterListener::current->share_on_host : 1;
}

Tensor unset_weight(const Shape& shape) {
  return full(shape, std::numeric_limits<double>::quiet_NaN(),
              {skip_init_options->dtype.value_or(DType::float32),
               skip_init_options->device.value_or(Device::cpu())});
}

Tensor placed_for_loading(const Tensor& value) {
  if (!is_skipping_init()) return value;
  const auto [dtype, device] = *skip_init_options;
  if (dtype && is_floating(value.dtype())) value.set_data(to(value.detach(), *dtype));
  if (device) value.set_data(to(value.detach(), *device));
  return value;
}

}  // namespace stretto::nn
