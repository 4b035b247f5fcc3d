#include "core/text.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/image_folder.h"
#include "testing/checks.h"
#include "testing/numbers.h"
#include "testing/photos.h"

namespace stretto::testing {
namespace {

const StateDict& golden_images() {
  static const StateDict images = load_safetensors(golden_path("images.safetensors")).tensors;
  return images;
}

/// In grey levels. Infinite if the shapes differ.
double largest_difference(const Tensor& image, const Tensor& expected) {
  return image.shape() == expected.shape()
             ? max(abs(round(to(image, DType::float32)) - expected)).item()
             : INFINITY;
}

/// The options, and the transforms that do the same, for each kind of view in make_images.py.
std::pair<data::ImageFolderOptions, std::vector<data::Transform>> view_named(
    const std::string& kind) {
  using namespace data;
  const Transform random_crop = random_resized_crop({.size = 14});
  if (kind == "evaluation") return {{false, 23, 18}, {resize_shorter_side(23), center_crop(18)}};
  if (kind == "centre") return {{false, -1, 22}, {center_crop(22)}};
  if (kind == "resized") return {{false, 13, -1}, {resize_shorter_side(13)}};
  if (kind == "training") return {{true, -1, 14}, {random_crop, random_horizontal_flip()}};
  if (kind == "squashed") {
    return {{.resize_size = 23,
             .crop_size = 18,
             .interpolation = ResizeFilter::bicubic,
             .squash = true},
            {resize(23, ResizeFilter::bicubic), center_crop(18)}};
  }
  if (kind == "resized_training")
    return {{true, 23, 14}, {resize_shorter_side(23), random_crop, random_horizontal_flip()}};
  return {{.resize_size = 23, .crop_size = 18, .interpolation = ResizeFilter::bicubic},
          {resize_shorter_side(23, ResizeFilter::bicubic), center_crop(18)}};
}

Tensor levels_from(const std::string& path, data::ImageFolderOptions options, uint64_t seed = 0) {
  options.mean = {0};
  options.std = {1};
  data::SampleRandom random(seed);
  return data::image_files({path}, options)->get(0, random).input * 255;
}

}  // namespace

TEST_CASE("every kind of image reads as a viewer shows it") {
  int compared = 0;
  for (const auto& [key, expected] : golden_images()) {
    if (!key.starts_with("file/")) continue;
    CHECK_MESSAGE(
        largest_difference(data::read_image(golden_path("images/" + key.substr(5))), expected) <= 1,
        key);
    ++compared;
  }
  CHECK(compared == 38);
  CHECK(largest_difference(levels_from(golden_path("images/rgb.png"), {.grayscale = true}),
                           golden_images().at("grey")) == 0);
}

TEST_CASE("resizing and cropping agree with torchvision, also when only a window is decoded") {
  double worst_reduced = 0;
  for (const auto& [key, expected] : golden_images()) {
    const Strings parts = split(key, '/');  // "view", the file, the kind and the seed.
    if (parts[0] != "view") continue;
    const std::string path = golden_path("images/" + parts[1]);
    const uint64_t seed = std::stoi(parts[3]);
    auto [options, steps] = view_named(parts[2]);
    Tensor image = data::read_image(path);
    data::SampleRandom random(seed);
    for (const data::Transform& step : steps) image = step(image, random);
    CHECK_MESSAGE(largest_difference(image, expected) <= 1, key);

    worst_reduced =
        std::max(worst_reduced, mean(abs(levels_from(path, options, seed) - expected)).item());
    if (options.augment) options.reduced_decoding = false;
    CHECK_MESSAGE(largest_difference(levels_from(path, options, seed), expected) <= 1, key);
  }
  MESSAGE("with reduced decoding, the worst image differs by ", worst_reduced,
          " levels on average");
  CHECK((worst_reduced > 0.2 && worst_reduced < 1));
}

TEST_CASE("an image that cannot be read is an error with its path and the cause") {
  const TempDir directory;
  const auto read = [&](const std::string& bytes) {
    return levels_from(directory.write("my photo.jpg", bytes), {.crop_size = 4});
  };
  const std::string jpeg = image_bytes("large.jpg");
  const std::string png = image_bytes("rgb.png");
  CHECK_FAILS(read(""), "my photo.jpg", "empty");
  CHECK_FAILS(read("some words"), "my photo.jpg", "none of the formats");
  CHECK_FAILS(read("1234ftypheic"), "holds HEIC");
  for (const auto& [name, cause] :
       {std::pair("lossy.webp", "WebP is truncated"), std::pair("rgb.bmp", "BMP is truncated"),
        std::pair("alpha.tiff", "TIFF cannot be decoded"),
        std::pair("interlaced.gif", "truncated")}) {
    const std::string whole = image_bytes(name);
    CHECK_FAILS(read(whole.substr(0, whole.size() - 20)), "my photo.jpg", cause);
  }
  CHECK_FAILS(read(jpeg.substr(0, 100)), "my photo.jpg", "JPEG");
  CHECK_FAILS(read(jpeg.substr(0, jpeg.size() - 40)), "truncated");  // Far below the crop.
  CHECK_FAILS(read(jpeg.substr(0, 900) + "\xFF\xD9"), "premature end");
  CHECK_FAILS(read(png.substr(0, 500)), "my photo.jpg", "truncated");
  CHECK_FAILS(read(std::string(png).replace(300, 1, "?")), "PNG cannot be decoded");
  CHECK(relative_error(read(jpeg + "a video, as phones append it"), read(jpeg)) == 0);
  CHECK(relative_error(read(std::string(jpeg).insert(20, "odd")), read(jpeg)) == 0);
}

TEST_CASE("an image past the limit is refused by its header") {
  const TempDir directory;
  std::string jpeg = image_bytes("progressive.jpg");
  jpeg.replace(jpeg.find("\xFF\xC2") + 5, 4, "\xEA\x60\xEA\x60");
  CHECK_FAILS(data::read_image(directory.write("huge.jpg", jpeg)), "huge.jpg", "60000 by 60000",
              "150000000");
  CHECK_FAILS(data::read_image(golden_path("images/rgb.png"), 400), "26 by 19", "max_pixels");
  CHECK_FAILS(levels_from(golden_path("images/rgb.png"), {.resize_size = 100, .max_pixels = 1000}),
              "resized");
}

}  // namespace stretto::testing
