#include "stretto/runtime/transfer.h"

#include <algorithm>

#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// `x` on another device. Elements that it repeats are sent once.
Tensor mirror(const Tensor& x, Device device) {
  if (device.is_cpu()) return fetch_to_host(x);
  Shape distinct = x.shape();
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (x.stride(dim) == 0) distinct[dim] = std::min<int64_t>(distinct[dim], 1);
  }
  const Tensor source = views::restride(fetch_to_host(x), distinct, x.strides());
  const Shape strides = views::dense_strides(source);
  const Tensor flat = uploaded(device, x.dtype(), {source.numel()}, [=](const Tensor& pinned) {
    host_copy(source, views::restride(pinned, distinct, strides));
  });
  return views::expand(views::restride(flat, distinct, strides), x.shape());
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
  download_ = backend.download(scalar.raw_data(), size_of(dtype_), current_stream(scalar.device()));
}

bool LateScalar::ready() const { return !download_ || download_->ready(); }

double LateScalar::value() const {
  return download_ ? Tensor(download_->wait(), dtype_, {}, {}).item() : value_;
}

}  // namespace stretto
