#include "testing/files.h"

#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "core/files.h"

namespace stretto::testing {
namespace {

std::string big_endian(std::initializer_list<int64_t> words) {
  std::string bytes;
  for (const int64_t word : words) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

}  // namespace

TempDir::TempDir() {
  std::string name = (fs::temp_directory_path() / "stretto test XXXXXX").string();
  require(mkdtemp(name.data()) != nullptr, "cannot create {}", name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, const std::string& content) const {
  make_directories((path_ / name).parent_path());
  File(path_ / name, "wb").write(content);
  return *this / name;
}

std::string TempDir::read(const std::string& name) const {
  return read_file(path_ / name, int64_t{1} << 30);
}

Variable::Variable(std::string name, const std::string& value) : name_(std::move(name)) {
  if (const char* old = std::getenv(name_.c_str())) previous_[name_] = old;
  setenv(name_.c_str(), value.c_str(), 1);
}

Variable::~Variable() {
  unsetenv(name_.c_str());
  for (const auto& [name, value] : previous_) setenv(name.c_str(), value.c_str(), 1);
}

int cifar_pixel(int64_t record, int64_t c, int64_t y, int64_t x) {
  return static_cast<int>(1 + (record * 31 + c * 83 + y * 5 + x * 2) % 255);
}

std::string cifar_records(int64_t count, int64_t label_bytes, int64_t classes) {
  std::string bytes;
  for (int64_t record = 0; record < count; ++record) {
    bytes.append(label_bytes - 1, 7).push_back(static_cast<char>(record % classes));
    for (int i = 0; i < 3072; ++i) {
      bytes += static_cast<char>(cifar_pixel(record, i / 1024, i / 32 % 32, i % 32));
    }
  }
  return bytes;
}

void write_cifar10(const TempDir& directory, const std::string& folder, int64_t records_per_file) {
  const std::string records = cifar_records(records_per_file);
  for (int i = 1; i <= 5; ++i) {
    directory.write(fmt::format("{}/data_batch_{}.bin", folder, i), records);
  }
  directory.write(folder + "/test_batch.bin", records);
}

std::string idx_images(int64_t count, int64_t side) {
  std::string bytes = big_endian({0x803, count, side, side});
  for (int64_t i = 0; i < count * side * side; ++i) {
    const int64_t label = i / (side * side) % 10;
    bytes +=
        static_cast<char>(i / side % side / 2 == label ? 255 : i % 7);  // A bar shows the class.
  }
  return bytes;
}

std::string idx_labels(int64_t count) {
  std::string bytes = big_endian({0x801, count});
  for (int64_t i = 0; i < count; ++i) bytes += static_cast<char>(i % 10);
  return bytes;
}

void write_mnist(const TempDir& directory, int64_t count) {
  for (const std::string prefix : {"train", "t10k"}) {
    directory.write(prefix + "-images-idx3-ubyte", idx_images(count));
    directory.write(prefix + "-labels-idx1-ubyte", idx_labels(count));
  }
}

}  // namespace stretto::testing
