#include "stretto/autograd/in_place.h"

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/views.h"
#include "core/tape_link.h"
#include "ops/common.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/tape.h"
#include "stretto/runtime/launch.h"
#include "stretto/runtime/transfer.h"

namespace stretto {
namespace {

/// A copy of `source`, if writing to `destination` could change it before it has been read.
Tensor safe_to_read(const Tensor& source, const Tensor& destination) {
  // By address, since the host program may have wrapped one buffer twice.
  const auto bytes_of = [](const Tensor& x) {
    const auto begin = reinterpret_cast<uintptr_t>(x.raw_data());
    return std::pair(begin, begin + views::extent(x.shape(), x.strides()) * size_of(x.dtype()));
  };
  const auto read = bytes_of(source);
  const auto written = bytes_of(destination);
  const bool overlaps = source.device() == destination.device() && read.first < written.second &&
                        written.first < read.second;
  const bool is_same_view = read == written && source.shape() == destination.shape() &&
                            source.strides() == destination.strides();
  return overlaps && !is_same_view ? clone(source) : source;
}

void update(std::string_view op, kernels::BinaryOp kind, const Tensor& destination,
            const Operand& operand) {
  const Undeferred in_order(changes_in_place);
  check_writable(op, destination, operand.tensor());
  launch_binary(op, kind, destination,
                operand.number() ? operand : safe_to_read(operand.tensor(), destination),
                destination);
}

}  // namespace

void check_current(std::string_view op, const Tensor& x) {
  require(!is_grad_enabled() || !TapeLink::is_outdated(x),
          "{}: a tensor of shape {} would miss its gradient, since another view of its memory has "
          "been assigned to. Assign through the whole tensor, and take its views afterwards",
          op, x.shape());
}

void check_writable(std::string_view op, const Tensor& destination, const Tensor& source) {
  check_current(op, destination);
  if (source.defined()) check_current(op, source);
  const bool source_requires_grad = source.defined() && source.requires_grad();
  require(active_trace == nullptr,
          "trace: {} changes a tensor in place, which a Program cannot do; assign a new tensor, as "
          "in x = x + y",
          op);
  require(
      !is_grad_enabled() || !(destination.requires_grad() || source_requires_grad),
      "{}: in-place changes have no gradient; assign a new tensor, as in x = x + y, or make the "
      "change inside a NoGrad scope",
      op);
  for (int dim = 0; dim < destination.dim(); ++dim) {
    require(destination.size(dim) <= 1 || destination.stride(dim) > 0,
            "{}: the elements of this expanded tensor of shape {} share memory; clone() it first",
            op, destination.shape());
  }
}

void copy_(const Tensor& destination, const Tensor& source) {
  const Undeferred in_order(changes_in_place);
  check_writable("copy_", destination, source);
  require(views::broadcast("copy_", source.shape(), destination.shape()) == destination.shape(),
          "copy_: shape {} does not fit shape {}", source.shape(), destination.shape());
  transfer(views::expand(safe_to_read(source, destination), destination.shape()), destination);
}

void fill_(const Tensor& destination, double value) {
  const Undeferred in_order(changes_in_place);
  check_writable("fill_", destination, {});
  launch(destination.device(), kernels::Fill{value, destination});
}

void operator+=(const Tensor& destination, const Operand& operand) {
  update("+=", kernels::BinaryOp::add, destination, operand);
}
void operator-=(const Tensor& destination, const Operand& operand) {
  update("-=", kernels::BinaryOp::subtract, destination, operand);
}
void operator*=(const Tensor& destination, const Operand& operand) {
  update("*=", kernels::BinaryOp::multiply, destination, operand);
}
void operator/=(const Tensor& destination, const Operand& operand) {
  update("/=", kernels::BinaryOp::divide, destination, operand);
}

}  // namespace stretto
