#include "photo/random_operation.h"

#include "data/pixels.h"
#include "draws.h"
#include "photo/operations.h"

namespace stretto::algorithms {

std::vector<std::string> enum_names(AugmentationSet /*any*/) { return {"all", "safe", "original"}; }

namespace photo {
namespace {

enum class Operation : uint8_t {
  autocontrast,
  equalize,
  posterize,
  rotate,
  solarize,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  colour,
  contrast,
  brightness,
  sharpness,
  count
};

/// The draws for one operation.
struct Strength {
  double up_to(double most) const { return draw_between(random, 0.1, severity) * most / 10; }
  int whole_up_to(double most) const { return static_cast<int>(up_to(most)); }
  double either_way(double amount) const { return random.uniform() > 0.5 ? -amount : amount; }

  double factor(double damping = 1) const {
    if (set == AugmentationSet::original) return up_to(1.8) + 0.1;
    const double drawn = random.uniform() > 0.5 ? draw_between(random, 1, severity)
                                                : draw_between(random, 1 - 0.09 * severity, 1);
    return drawn > 1 ? drawn * damping : drawn;
  }

  Generator& random;
  AugmentationSet set;
  double severity;
};

}  // namespace

Tensor checked_photo(std::string_view op, const Tensor& image) {
  Tensor bytes = data::interleaved_bytes(op, image);
  require<UsageError>(image.size(0) == 1 || image.size(0) == 3,
                      "{}: needs grey or RGB images, not shape {}", op, image.shape());
  return bytes;
}

Tensor random_operation(const Tensor& image, Generator& random, AugmentationSet set,
                        int64_t severity) {
  const Strength strength{random, set, static_cast<double>(severity)};
  const auto shift = [&](int dim) {
    return strength.either_way(strength.whole_up_to(static_cast<double>(image.size(dim)) / 3));
  };
  const auto slant = [&] { return strength.either_way(strength.up_to(0.3)); };
  const Operation end = set == AugmentationSet::safe ? Operation::colour : Operation::count;
  switch (static_cast<Operation>(random.below(static_cast<int64_t>(end)))) {
    case Operation::autocontrast: return autocontrast(image);
    case Operation::equalize: return equalize(image);
    case Operation::posterize: return posterize(image, 4 - strength.whole_up_to(4));
    case Operation::rotate:
      return rotate(image, static_cast<int>(strength.either_way(strength.whole_up_to(30))));
    case Operation::solarize: return solarize(image, 256 - strength.whole_up_to(256));
    case Operation::shear_x: return warp(image, {1, slant(), 0, 0, 1, 0});
    case Operation::shear_y: return warp(image, {1, 0, 0, slant(), 1, 0});
    case Operation::translate_x: return warp(image, {1, 0, shift(2), 0, 1, 0});
    case Operation::translate_y: return warp(image, {1, 0, 0, 0, 1, shift(1)});
    case Operation::colour: return colour(image, strength.factor());
    case Operation::contrast: return contrast(image, strength.factor());
    case Operation::brightness: return brightness(image, strength.factor(0.75));
    default: return sharpness(image, strength.factor());
  }
}

data::DatasetPtr augmented(std::string_view method, const data::DatasetPtr& dataset,
                           const data::Transform& transform) {
  data::DatasetPtr result = data::transformed_as_bytes(dataset, transform);
  require<UsageError>(result != nullptr,
                      "{} works on 8-bit images, and the training data have none", method);
  return result;
}

}  // namespace photo
}  // namespace stretto::algorithms
