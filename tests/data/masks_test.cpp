#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/images/encoders.h"
#include "data/text/word_spans.h"
#include "stretto/stretto.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/golden.h"
#include "testing/numbers.h"

namespace stretto::testing {
namespace {

/// An image whose brightness is 100 times its mask's value.
void write_scene(const TempDir& folder, const std::string& image, const std::string& mask,
                 int64_t seed = 0) {
  const Tensor labels =
      interpolate(label_pattern({1, 1, 3, 4}, seed, 3).to(DType::float32), {.scale_factor = 16})
          .select(0, 0);
  folder.write(image, data::png_file_of((labels * 100).to(DType::uint8)));
  folder.write(mask, data::png_file_of(labels.to(DType::uint8)));
}

}  // namespace

TEST_CASE("a mask stays on its image through every random crop and flip") {
  const TempDir folder;
  write_scene(folder, "images/a.png", "masks/a.png");
  const auto scenes = data::image_masks(folder.path(), Split::train,
                                        {.augment = true,
                                         .image_size = {40, 50},
                                         .mean = {0},
                                         .std = {100 / 255.0},
                                         .val_fraction = 0});
  std::set<double> corners;
  for (int epoch = 0; epoch < 20; ++epoch) {
    data::SampleRandom random(1, epoch);
    const data::Sample sample = scenes->get(0, random);
    CHECK((sample.input.select(0, 0).round() == sample.target).to(DType::float32).mean().item() >
          0.93);
    corners.insert(sample.target.narrow(1, 0, 10).sum().item());
  }
  CHECK(corners.size() > 5);
}

TEST_CASE("the usual layouts of images and masks are found, with their splits") {
  for (const auto& [images, masks] : {std::pair("{}/images", "{}/masks"),
                                      {"img/{}", "annotations/{}"},
                                      {"{}_images", "{}_labels"},
                                      {"{}", "{}annot"}}) {
    INFO(std::string(masks));
    const TempDir folder;
    for (const char* name : {"train/a", "train/b", "val/c"}) {
      const Strings parts = split(name, '/');
      write_scene(folder,
                  fmt::format("{}/{}.png", fmt::format(fmt::runtime(images), parts[0]), parts[1]),
                  fmt::format("{}/{}.png", fmt::format(fmt::runtime(masks), parts[0]), parts[1]));
    }
    CHECK(data::image_masks(folder.path(), Split::train)->size() == 2);
    CHECK(data::image_masks(folder.path(), Split::test)->size() == 1);
  }
  const TempDir classes;
  write_scene(classes, "with_mask/a.png", "no_mask/a.png");
  CHECK(!data::has_image_masks(classes.path()));
}

TEST_CASE("255 is not scored, unless the masks are black and white") {
  const TempDir folder;
  folder.write("images/a.png", data::png_file_of(zeros({1, 1, 3}, {DType::uint8})));
  const auto labels_of = [&](const std::vector<uint8_t>& values) {
    data::write_mask(folder / "masks/a.png", tensor(values, {1, 3}));
    data::SampleRandom random(0);
    return data::image_masks(folder.path(), Split::train, {.val_fraction = 0})
        ->get(0, random)
        .target.to_vector<int64_t>();
  };
  CHECK(labels_of({0, 7, 255}) == Integers{0, 1, -100});
  CHECK(labels_of({0, 0, 255}) == Integers{0, 0, 1});
  CHECK(labels_of({0, 128, 255}) == Integers{0, 1, 2});

  folder.write("images/a.png", data::png_file_of(zeros({1, 1, 60}, {DType::uint8})));
  data::write_mask(folder / "masks/a.png",
                   ((arange(60) - 20) * 20).clamp(0, 255).to(DType::uint8).unsqueeze(0));
  CHECK_REFUSED(data::image_masks(folder.path(), Split::train), "masks/a.png has the value 240",
                "without smoothing");
}

TEST_CASE("a bad mask is named before training") {
  const TempDir folder;
  write_scene(folder, "images/a.png", "masks/a.png");
  write_scene(folder, "images/b.png", "masks/other.png", 1);
  const auto open = [&] { return data::image_masks(folder.path(), Split::train); };
  CHECK_REFUSED(open(), "images/b.png", "no mask of that name");
  folder.write("masks/b.png", data::png_file_of(zeros({1, 5, 6}, {DType::uint8})));
  CHECK_REFUSED(open(), "masks/b.png has 6 by 5 pixels", "64 by 48");
  folder.write("masks/b.png", data::png_file_of(label_pattern({3, 48, 64}, 0, 9).to(DType::uint8)));
  CHECK_REFUSED(open(), "masks/b.png", "colour");
  folder.write("masks/b.png", data::jpeg_file_of(zeros({1, 48, 64}, {DType::uint8})));
  CHECK_REFUSED(open(), "masks/b.png", "JPEG");
  folder.write("masks/b.png", data::png_file_of(full({1, 48, 64}, 9, {DType::uint8})));
  folder.write("classes.txt", "a\nb\nc\n");
  CHECK_REFUSED(open(), "masks/b.png has the value 9", "3 classes");

  const Tensor flags = label_pattern({1, 48, 64}, 0, 2).to(DType::uint8);
  folder.write("masks/a.png", data::png_file_of(flags));
  folder.write("masks/b.png", data::png_file_of(flags * 255));
  CHECK_REFUSED(open(), "masks/a.png has the values 0 and 1", "masks/b.png has 0 and 255");
  std::vector<std::array<uint8_t, 3>> palette{{255, 0, 0}, {0, 255, 0}};
  folder.write("masks/a.png", data::png_file_of(flags, palette));
  folder.write("masks/b.png", data::png_file_of(flags, palette));
  folder.write("classes.txt", "1 road\n0 open sky\n");
  CHECK(open()->class_names() == Strings{"open sky", "road"});
  std::swap(palette[0], palette[1]);
  folder.write("masks/b.png", data::png_file_of(flags, palette));
  CHECK_REFUSED(open(), "masks/b.png", "different colours for the value 0");
}

TEST_CASE("rare classes are balanced by weights or by sampling") {
  std::vector<data::Text> texts(12, {"a", "", "common"});
  texts[3].label = texts[7].label = "rare";
  const auto rows = data::labelled_text(
      data::texts(texts), data::WordPiece({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a"}));
  const auto targets = [&](data::Balance balance, int64_t epoch) {
    return data::loader(data::balanced(rows, balance),
                        {.batch_size = 12, .shuffle = true, .seed = 1})
        ->batch(epoch, 0)
        .targets;
  };
  CHECK(relative_error(targets(data::Balance::weights, 0).sum(0), tensor(Floats{6, 6})) < 1e-6);
  CHECK(targets(data::Balance::sampling, 0).sum().item() == 6);
  CHECK((targets(data::Balance::sampling, 0) != targets(data::Balance::sampling, 1))
            .any()
            .item<bool>());
  CHECK_REFUSED(data::balanced(data::tensors(ones({2, 2})), data::Balance::weights),
                "one class for each sample");
}

TEST_CASE("a word's first token is where the whole text's tokens have it") {
  const TempDir folder;
  folder.write("tokenizer.json",
               read_golden("bpe")["small"]["as Llama 3's and Qwen's"]["definition"].dump());
  const data::TokenizerPtr tokenizer = data::load_bpe_tokenizer(folder.path());
  const std::string text = " The  rain in Z\u00FCrich, they said,\nstays";
  const Integers ids = (*tokenizer)({text}).inputs.to_vector<int64_t>();
  const std::vector<data::WordSpan> words = data::word_spans(*tokenizer, text, true);
  REQUIRE(words.size() == 9);
  for (const data::WordSpan& word : words) {
    const std::string rest = tokenizer->decode({ids.begin() + word.first_token, ids.end()});
    CHECK_MESSAGE(trimmed(rest).starts_with(text.substr(word.begin)), rest);
  }
}

}  // namespace stretto::testing
