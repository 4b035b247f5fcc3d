#include "stretto/core/safetensors.h"

#include <bit>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

constexpr const char* from_pytorch = STRETTO_SOURCE_DIR "/tests/golden/every_type.safetensors";

std::string file_with(const std::string& header, size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  return std::string(length.data(), 8) + header + std::string(data_bytes, '\0');
}

}  // namespace

TEST_CASE("a file from PyTorch is read, and survives being written") {
  const TempDir directory;
  const Safetensors original = load_safetensors(from_pytorch);
  save_safetensors(directory / "new/copy", original.tensors, original.metadata);
  for (const Safetensors& file : {original, load_safetensors(directory / "new/copy")}) {
    CHECK(file.metadata.at("note") == "from PyTorch");
    CHECK((file.tensors.at("scalar").item() == -7 &&
           file.tensors.at("empty").shape() == Shape{0, 4}));
    for (int code = 0; code <= static_cast<int>(DType::float64); ++code) {
      const auto dtype = static_cast<DType>(code);
      const Tensor& found = file.tensors.at(to_string(dtype));
      CHECK(found.dtype() == dtype);
      CHECK(relative_error(found, to(tensor<double>({0, 1.5, 2, 3, 0, 100}, {2, 3}), dtype)) == 0);
    }
  }
}

TEST_CASE("elements are written in row-major order, whatever the layout") {
  const TempDir directory;
  const Tensor images = float_pattern({2, 3, 4, 5}, 0);
  save_safetensors(directory / "a", {{"x", images}});
  save_safetensors(directory / "b", {{"x", contiguous(images, Layout::channels_last)}});
  CHECK(directory.read("a") == directory.read("b"));
}

TEST_CASE("names may hold anything, and there may be many") {
  const TempDir directory;
  StateDict state;
  for (int i = 0; i < 30'000; ++i) {
    state[R"(\"[[{{)" + std::to_string(i)] = Tensor::on_host({0}, DType::uint8);
  }
  save_safetensors(directory / "many", state);
  CHECK(load_safetensors(directory / "many").tensors.size() == state.size());
}

TEST_CASE("a failed save leaves the old file, and nothing else") {
  const TempDir directory;
  directory.write("taken/inside", "old");
  CHECK_FAILS(save_safetensors(directory / "taken", {{"x", ones({1})}}), "cannot write", "taken");
  CHECK(directory.read("taken/inside") == "old");
  CHECK(std::distance(fs::directory_iterator(directory.path()), {}) == 1);
}

TEST_CASE("every truncation is reported with the file's name") {
  const TempDir directory;
  fs::copy(from_pytorch, directory / "whole");
  const std::string whole = directory.read("whole");
  for (size_t length = 0; length < whole.size(); length += 7) {
    CHECK_FAILS(load_safetensors(directory.write("cut", whole.substr(0, length))),
                directory / "cut");
  }
}

TEST_CASE("a read that the system fails is told apart from a damaged file") {
  // Nothing is mapped at address 0, so reading the start of this file gives EIO.
  CHECK_MENTIONS(message_of<IoError>([] { load_safetensors("/proc/self/mem"); }),
                 "cannot read /proc/self/mem");
}

TEST_CASE("a damaged header is refused before anything is allocated") {
  const TempDir directory;
  const auto load = [&](const std::string& content) {
    return load_safetensors(directory.write("bad", content));
  };
  const auto entry = [](const std::string& dtype, const std::string& shape,
                        const std::string& offsets) {
    return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
           "}";
  };
  const auto only = [&](const std::string& description) {
    return file_with(R"({"w":)" + description + "}", 8);
  };
  CHECK(load(only(entry("F32", "[2]", "[0,8]"))).tensors.at("w").numel() == 2);
  const int64_t allocations = memory_stats().system_allocations;
  CHECK_FAILS(load(only(entry("F32", "[1000000,100000]", "[0,400000000000]"))), "'w'",
              "400000000000", "truncated");
  CHECK_FAILS(load(only(entry("F32", "[4294967296,4294967296]", "[0,0]"))), "'w'", "too many");
  CHECK_FAILS(load(only(entry("F32", "[3]", "[0,8]"))), "'w'", "[3]", "12 bytes");
  CHECK_FAILS(load(only(entry("F32", "[-2]", "[0,8]"))), "'w'", "-2");
  CHECK_FAILS(load(only(entry("C64", "[1]", "[0,8]"))), "'w'", "C64");
  CHECK_FAILS(load(only(entry("F32", "[1]", "[0,4]"))), "4 bytes", "8 follow");
  CHECK_FAILS(load(only(entry("F32", "[2]", "[0,8]") + R"(,"v":)" + entry("F32", "[2]", "[0,8]"))),
              "starts at byte 0");
  CHECK_FAILS(load(only("7")), "'w'", "dtype");
  CHECK_FAILS(load(file_with(std::string(100'000, '['), 0)), "nested");
  std::string sizes(5'000'000, '1');
  for (size_t i = 1; i < sizes.size(); i += 2) sizes[i] = ',';
  CHECK_FAILS(load(only(entry("F32", "[" + sizes + "2]", "[0,8]"))), directory / "bad",
              "more than 2000000 values");
  CHECK_FAILS(load(file_with("[]", 0)), "not a JSON object");
  CHECK_FAILS(load("neither this nor that"), "not safetensors");
  CHECK_REFUSED(load("PK\x03\x04 a zipped pickle"), "pickle", "python -c", "bad.safetensors");
  CHECK_REFUSED(load("\x80\x02\x8a\x0a an older pickle"), "pickle");
  CHECK(memory_stats().system_allocations == allocations);
  CHECK_REFUSED(load_safetensors(directory / "absent"), "absent", "No such file");
}

}  // namespace stretto::testing
