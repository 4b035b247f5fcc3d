#include "stretto/runtime/transfer.h"

#include "stretto/core/kernels/elementwise.h"
#include "stretto/runtime/launch.h"
#include "support/check.h"
#include "support/host_copy.h"
#include "support/views.h"

namespace stretto {
namespace {

/// The span of memory that `x` views, gaps and all, as it lies on another device.
Tensor mirror(const Tensor& x, Device device) {
  Tensor on_host = fetch_to_host(x);
  if (device.is_cpu()) return on_host;
  Backend& backend = backend_for(device);
  const Stream stream = backend.current_stream(device);
  const int64_t bytes = views::extent(x.shape(), x.strides()) * size_of(x.dtype());
  Tensor result(backend.allocate(bytes, stream), x.dtype(), x.shape(), x.strides());
  backend.upload(result.mutable_raw_data(), on_host.raw_data(), bytes, stream);
  return result;
}

}  // namespace

void transfer(const Tensor& source, const Tensor& destination) {
  require(source.shape() == destination.shape(), "transfer: shape {} does not fit shape {}",
          source.shape(), destination.shape());
  const Device device = destination.device();
  launch(device, kernels::Copy{.input = source.device() == device ? source : mirror(source, device),
                               .output = destination});
}

LateScalar::LateScalar(const Tensor& scalar) : dtype_(scalar.dtype()) {
  require(scalar.numel() == 1, "a tensor of shape {} is not a single value", scalar.shape());
  Backend& backend = backend_for(scalar.device());
  download_ =
      backend.download(scalar.raw_data(), size_of(dtype_), backend.current_stream(scalar.device()));
}

bool LateScalar::ready() const { return !download_ || download_->ready(); }

double LateScalar::value() const {
  return download_ ? Tensor(download_->wait(), dtype_, {}, {}).item() : value_;
}

}  // namespace stretto
