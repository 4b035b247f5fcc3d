#include "stretto/autograd/group_norm.h"

#include "checks.h"
#include "core/check.h"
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

Tensor normalize_groups(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                        double eps) {
  const Tensor input = as_images(x);
  const GroupStatistics statistics = group_statistics(input, groups, eps);
  const Tensor slope =
      weight.defined() ? statistics.inverse_std * weight.detach() : statistics.inverse_std;
  const Tensor offset = zeros_like(slope);
  if (bias.defined()) copy_(offset, bias.detach());
  const Tensor output = new_images(input.shape(), input);
  launch(x.device(), kernels::PlaneAffine{input, statistics.centre, slope, offset, {}, {}, output});

  const auto backward = [groups, statistics, slope, saved = SavedTensor(input)](
                            const Tensor& grad_output, const BackwardContext& context) {
    const Tensor& images = saved.get();
    const Tensor grad = as_images(grad_output);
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
  };
  return record("group_norm", {x, weight, bias}, output, backward);
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  check_floating("group_norm", x);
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
  if (x.dim() == 4) return normalize_groups(autocast_wide(x), groups, weight, bias, eps);
  return reshape(group_norm(reshape(x, {x.size(0), x.size(1), -1, 1}), groups, weight, bias, eps),
                 x.shape());
}

}  // namespace stretto
