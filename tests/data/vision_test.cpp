#include "stretto/data/vision.h"

#include <algorithm>
#include <map>

#include "data/byte_images.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/loader.h"
#include "stretto/data/transforms.h"
#include "testing/archives.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

data::ImageOptions raw_bytes(bool augment = false) {
  return {.augment = augment, .mean = {0}, .std = {1 / 255.0}};
}

data::Sample sample_of(const data::DatasetPtr& dataset, int64_t index, uint64_t seed = 0) {
  data::SampleRandom random(seed);
  return dataset->get(index, random);
}

void check_cifar(const data::DatasetPtr& dataset, int64_t size) {
  REQUIRE(dataset->size() == size);
  const data::Sample sample = sample_of(dataset, size - 1);
  CHECK(sample.target.item() == 2);
  CHECK(sample.input.to_vector()[2 * 1024 + 5 * 32 + 7] ==
        doctest::Approx(cifar_pixel(2, 2, 5, 7)));
}

}  // namespace

TEST_CASE("CIFAR-10 is found unpacked, from above, or in its archive") {
  const TempDir directory;
  write_cifar10(directory, "plain/cifar-10-batches-bin", 3);
  std::map<std::string, std::string> members{{"cifar-10-batches-bin/readme.html", "<p>"}};
  for (const auto& file : fs::directory_iterator(directory / "plain/cifar-10-batches-bin")) {
    members["cifar-10-batches-bin/" + file.path().filename().string()] = cifar_records(3);
  }
  write_archive(directory / "tar/cifar-10-binary.tar.gz", members);
  write_archive(directory / "my copy.zip", members);
  const Variable home("HOME", directory.path().string());
  for (const std::string& path :
       {directory / "plain", directory / "plain/cifar-10-batches-bin/", directory / "tar",
        directory / "my copy.zip", std::string("~/plain")}) {
    CAPTURE(path);
    check_cifar(data::cifar10(path, Split::train, raw_bytes()), 15);
    check_cifar(data::cifar10(path, Split::test, raw_bytes()), 3);
  }
}

TEST_CASE("CIFAR-100 gives the fine label, and a short file draws a warning") {
  const TempDir directory;
  directory.write("cifar-100-binary/test.bin", cifar_records(3, 2, 100));
  const Messages messages;
  const auto dataset = data::cifar100(directory.path(), Split::test, raw_bytes());
  check_cifar(dataset, 3);
  CHECK(dataset->num_classes() == 100);
  CHECK_MENTIONS(messages.text, "test.bin", "3 records", "10000");
}

TEST_CASE("damaged CIFAR files are named") {
  const TempDir directory;
  write_cifar10(directory, ".", 3);
  const auto open = [&] { return data::cifar10(directory.path(), Split::train); };
  directory.write("data_batch_2.bin", cifar_records(3).substr(0, 5000));
  CHECK_FAILS(open(), "data_batch_2.bin", "5000 bytes", "3073");
  directory.write("data_batch_2.bin", cifar_records(2));
  CHECK_FAILS(open(), "data_batch_2.bin", "2 records", "truncated");
  directory.write("data_batch_2.bin", cifar_records(2) + "\xC8" + std::string(3072, 'x'));
  CHECK_FAILS(open(), "data_batch_2.bin", "record 2", "label 200", "0 to 9");
  directory.write("data_batch_2.bin", "");
  CHECK_FAILS(open(), "data_batch_2.bin", "empty");
  fs::remove(directory / "data_batch_2.bin");
  CHECK_REFUSED(open(), "has no data_batch_2.bin", "binary version", "download: true");
  CHECK_REFUSED(data::cifar10(directory.path(), Split::test, {.mean = {0, 0}}), "2 values",
                "3 channels");

  write_archive(directory / "a.tar.gz", {{"test_batch.bin", cifar_records(40)}});
  CHECK_REFUSED(data::cifar10(directory / "a.tar.gz", Split::train), "a.tar.gz",
                "does not hold data_batch_1.bin");
  fs::resize_file(directory / "a.tar.gz", fs::file_size(directory / "a.tar.gz") / 2);
  CHECK_FAILS(data::cifar10(directory / "a.tar.gz", Split::test), "a.tar.gz", "truncated");
}

TEST_CASE("MNIST is read plain or compressed, where torchvision keeps it too") {
  const TempDir directory;
  write_archive(directory / "MNIST/raw/train-images-idx3-ubyte.gz", {{"images", idx_images(12)}});
  directory.write("MNIST/raw/train-labels.idx1-ubyte", idx_labels(12));
  const auto dataset = data::mnist(directory.path(), Split::train);
  const data::Sample sample = sample_of(dataset, 11);
  CHECK((dataset->size() == 12 && sample.target.item() == 1 &&
         sample.input.shape() == Shape{1, 28, 28}));
  CHECK(min(slice(sample.input, 1, 2, 4)).item() == 1);
  CHECK_REFUSED(data::fashion_mnist(directory.path(), Split::train), "cannot find Fashion-MNIST");
}

TEST_CASE("damaged IDX files are named") {
  const TempDir directory;
  write_mnist(directory, 4);
  const auto with = [&](const std::string& name, const std::string& content) {
    write_mnist(directory, 4);
    directory.write(name, content);
    return data::mnist(directory.path(), Split::test);
  };
  const std::string images = "t10k-images-idx3-ubyte";
  const std::string labels = "t10k-labels-idx1-ubyte";
  CHECK_FAILS(with(images, idx_images(4).substr(0, 1000)), images, "[4, 28, 28]", "3136", "984");
  CHECK_FAILS(with(images, idx_images(4).replace(4, 12, 12, '\xFF')), images, "4294967295");
  CHECK_FAILS(with(images, idx_labels(40)), images, "0x00000801");
  CHECK_FAILS(with(images, "abc"), images, "only 3 bytes");
  CHECK_FAILS(with(labels, idx_labels(5)), "4 images", "5 labels");
  CHECK_FAILS(with(labels, idx_labels(4).replace(10, 1, "\x0A")), labels, "record 2", "label 10");
}

TEST_CASE("a flipped bit in a gzip file is noticed, even where it still unpacks") {
  const TempDir directory;
  const auto damage = [&](const std::string& name) {
    std::string bytes = directory.read(name);
    bytes[bytes.size() - 5] ^= 1;  // In the checksum, which is as if the content had changed.
    directory.write(name, bytes);
  };
  directory.write("t10k-images-idx3-ubyte", idx_images(12));
  write_archive(directory / "t10k-labels-idx1-ubyte.gz", {{"labels", idx_labels(12)}});
  write_archive(directory / "a.tar.gz",
                {{"test_batch.bin", cifar_records(2)}, {"z", std::string(2'000'000, 'z')}});
  CHECK(data::mnist(directory.path(), Split::test)->size() == 12);
  CHECK(data::cifar10(directory / "a.tar.gz", Split::test)->size() == 2);
  damage("t10k-labels-idx1-ubyte.gz");
  damage("a.tar.gz");
  CHECK_FAILS(data::mnist(directory.path(), Split::test), "t10k-labels-idx1-ubyte.gz", "checksum");
  CHECK_FAILS(data::cifar10(directory / "a.tar.gz", Split::test), "a.tar.gz", "checksum");
}

TEST_CASE("Debian's Fashion-MNIST has its published statistics") {
  const fs::path path = "/usr/share/datasets/fashion-mnist";
  if (!fs::exists(path)) return skip("the package dataset-fashion-mnist is not installed");
  const Batch all =
      data::loader(data::fashion_mnist(path, Split::test), {.batch_size = 10'000, .num_workers = 0})
          ->batch(0, 0);
  CHECK(sum(one_hot(all.targets, 10), 0).to_vector() == Floats(10, 1000));
  CHECK(mean(all.inputs).item() == doctest::Approx(0.2868).epsilon(1e-4));
}

TEST_CASE("augmentation is some shift of the zero-padded image, flipped half the time") {
  const TempDir directory;
  directory.write("test_batch.bin", cifar_records(1));
  const Tensor padded = round(pad(
      sample_of(data::cifar10(directory.path(), Split::test, raw_bytes()), 0).input, {4, 4, 4, 4}));
  std::map<Floats, int> outcomes;
  for (int place = 0; place < 81; ++place) {
    const Tensor window =
        slice(slice(padded, 1, place / 9, place / 9 + 32), 2, place % 9, place % 9 + 32);
    outcomes[window.to_vector()] = outcomes[flip(window, 2).to_vector()] = 0;
  }
  const auto dataset = data::cifar10(directory.path(), Split::test, raw_bytes(true));
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    ++outcomes[round(sample_of(dataset, 0, seed).input).to_vector()];
  }
  CHECK(outcomes.size() == 162);
  CHECK(std::ranges::none_of(outcomes, [](const auto& entry) { return entry.second == 0; }));
}

TEST_CASE("transforms normalize each channel, crop the centre, and check shapes") {
  data::SampleRandom random(0);
  const Tensor image = tensor<uint8_t>({0, 255, 51, 102}, {2, 1, 2});
  CHECK(relative_error(data::normalize({0.5, 0.2}, {0.5, 0.1})(image, random),
                       tensor<float>({-1, 1, 0, 2}, {2, 1, 2})) < 1e-6);
  CHECK(data::center_crop({1, 2})(reshape(arange(12), {1, 3, 4}), random).to_vector() ==
        Floats{5, 6});
  CHECK_FAILS(data::random_crop(5, 1)(image, random), "5x5", "[2, 1, 2]");
  CHECK_REFUSED(data::normalize({0}, {0}), "std");
}

TEST_CASE("byte images of one's own are checked") {
  const Tensor pixels = zeros({4, 1, 2, 2}, {.dtype = DType::uint8});
  CHECK(data::byte_images(pixels, arange(4), {.num_classes = 4})->size() == 4);
  CHECK_REFUSED(data::byte_images(pixels, arange(4), {.num_classes = 3}), "sample 3", "label 3");
  CHECK_REFUSED(data::byte_images(pixels, arange(5)), "4 images", "[5]");
  CHECK_REFUSED(data::byte_images(zeros({4, 1, 2, 2}), arange(4)), "uint8", "float32");
}

TEST_CASE("the kernel that assembles a batch gives the pixels of the transforms") {
  const data::ByteImages images(
      to(pattern({5, 3, 6, 7}, 0, 0, 256), DType::uint8), arange(5),
      {.crop_padding = 2, .flip = true, .mean = {0.5, 0.4, 0.3}, .std = {0.2}});
  const auto resident = images.copy_to(Device::cpu()).value_or(data::ByteImages::Resident());
  const Tensor picks = empty({1, 4}, {.dtype = DType::int64});
  for (int64_t draw = 0; draw < 20; ++draw) {
    data::SampleRandom first(draw);
    data::SampleRandom second(draw);
    images.pick(draw % 5, first, picks.mutable_data<int64_t>());
    CHECK(resident.assemble(picks).inputs.to_vector() ==
          images.get(draw % 5, second).input.to_vector());
    CHECK(resident.assemble(picks).targets.item() == draw % 5);
  }
}

}  // namespace stretto::testing
