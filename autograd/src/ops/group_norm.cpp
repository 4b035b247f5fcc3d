#include "stretto/autograd/group_norm.h"

#include "core/check.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/planes.h"
#include "stretto/runtime/launch.h"

// Two kernels pass over the images. The rest is arithmetic on [N, C], with a number for each plane.
namespace stretto {
namespace {

/// For each plane, the mean over its group.
Tensor mean_of_group(const Tensor& planes, int64_t groups) {
  const Tensor grouped = reshape(planes, {planes.size(0), groups, -1});
  return contiguous(reshape(expand(mean(grouped, 2, true), grouped.shape()), planes.shape()));
}

/// PlaneSums' two results, as means.
std::pair<Tensor, Tensor> plane_means(const Tensor& input, const Tensor& pivot,
                                      const Tensor& grad) {
  const Tensor sums = empty({2, input.size(0), input.size(1)}, options_of(pivot));
  launch(input.device(), kernels::PlaneSums{input, pivot, grad, sums});
  sums /= input.size(2) * input.size(3);
  return {select(sums, 0, 0), select(sums, 0, 1)};
}

struct GroupStatistics {
  Tensor centre;
  Tensor inverse_std;
};

GroupStatistics group_statistics(const Tensor& input, int64_t groups, double eps) {
  // Measured from one of its own pixels, a plane's variance survives a large mean.
  const Tensor corner =
      contiguous(to(select(select(input, 3, 0), 2, 0), promote(input.dtype(), DType::float32)));
  const auto [shift, mean_square] = plane_means(input, corner, {});
  const Tensor centre = mean_of_group(corner + shift, groups);
  const Tensor spread = relu(mean_square - square(shift)) + square(corner + shift - centre);
  return {centre, rsqrt(mean_of_group(spread, groups) + eps)};
}

/// Its inputs are the images, and the optional weight and bias.
struct GroupNorm {
  static constexpr const char* name = "group_norm";
  int64_t groups;
  double eps;

  struct State {
    GroupStatistics statistics;
    Tensor slope;
  };

  Attributes attributes() { return {{"groups", groups}, {"eps", eps}}; }
  static Specs infer(const Tensors& x) { return {spec_of(x[0])}; }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    const Tensor input = as_images(x[0]);
    const GroupStatistics statistics = group_statistics(input, groups, eps);
    const Tensor slope = x[1].defined() ? statistics.inverse_std * x[1] : statistics.inverse_std;
    const Tensor offset = zeros_like(slope);
    if (x[2].defined()) copy_(offset, x[2]);
    const Tensor output = context.new_result(0, Layout::channels_last);
    launch(input.device(),
           kernels::PlaneAffine{input, statistics.centre, slope, offset, {}, {}, output});
    context.keep_input(0, input);
    context.keep_state(State{statistics, slope});
    return {output};
  }

  Tensors decompose(const Tensors& x) const {
    const Tensor grouped =
        reshape(to(x[0], promote(x[0].dtype(), DType::float32)), {x[0].size(0), groups, -1});
    const Tensor centred = grouped - mean(grouped, 2, true);
    Tensor y = reshape(centred / sqrt(mean(square(centred), 2, true) + eps), x[0].shape());
    if (x[1].defined()) y = y * reshape(x[1], {-1, 1, 1});
    if (x[2].defined()) y = y + reshape(x[2], {-1, 1, 1});
    return {to(y, x[0].dtype())};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    const auto& [statistics, slope] = context.state<State>();
    const Tensor images = context.input(0);
    const Tensor grad = as_images(grads[0]);
    const auto [mean_grad, mean_product] = plane_means(images, statistics.centre, grad);
    const int64_t pixels = images.size(2) * images.size(3);
    Gradients gradients(3);
    if (context.needs[1]) gradients[1] = sum(mean_product * statistics.inverse_std, 0) * pixels;
    if (context.needs[2]) gradients[2] = sum(mean_grad, 0) * pixels;
    if (!context.needs[0]) return gradients;
    gradients[0] = new_images(images.shape(), images);
    launch(images.device(),
           kernels::PlaneAffine{
               images, statistics.centre,
               -square(statistics.inverse_std) * mean_of_group(slope * mean_product, groups),
               -mean_of_group(slope * mean_grad, groups), grad, slope, gradients[0]});
    return gradients;
  }
};

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  check_floating("group_norm", x);
  if (is_empty_batch(x))
    return of_empty_batch(
        x, [&](const Tensor& one) { return group_norm(one, groups, weight, bias, eps); });
  require(x.dim() >= 2 && x.numel() > 0,
          "group_norm: needs [N, C, ...] with no size 0, not shape {}", x.shape());
  require(groups > 0 && x.size(1) % groups == 0, "group_norm: {} groups do not divide {} channels",
          groups, x.size(1));
  require(eps >= 0, "group_norm: eps must be at least 0, not {}", eps);
  check_same_device("group_norm", x, {weight, bias});
  for (const Tensor& parameter : {weight, bias}) {
    if (!parameter.defined()) continue;
    require(parameter.shape() == Shape{x.size(1)} &&
                (parameter.dtype() == x.dtype() ||
                 parameter.dtype() == promote(x.dtype(), DType::float32)),
            "group_norm: a {} input with {} channels does not fit a {} parameter of shape {}",
            x.dtype(), x.size(1), parameter.dtype(), parameter.shape());
  }
  if (x.dim() == 4) return apply_one(GroupNorm{groups, eps}, {x, weight, bias});
  return reshape(group_norm(reshape(x, {x.size(0), x.size(1), -1, 1}), groups, weight, bias, eps),
                 x.shape());
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  require(x.dim() > 2, "instance_norm: needs [N, C, ...], not shape {}", x.shape());
  return as_part_of("instance_norm", [&] { return group_norm(x, x.size(1), weight, bias, eps); });
}

}  // namespace stretto
