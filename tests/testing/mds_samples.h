#pragma once

#include <stretto/stretto.h>

#include <map>
#include <string>

// tests/oracles/make_mds.py gives the same values to the Python library.
namespace stretto::testing {

using MDSRecord = std::map<std::string, data::MDSValue>;

inline Tensor ramp(const Shape& shape, int64_t sample, DType dtype) {
  return to(reshape(arange(shape.numel()) * 3 + sample, shape), dtype);
}

/// Each column is named after its encoding.
inline MDSRecord plain_record(int64_t i) {
  const auto real = static_cast<double>(i);
  return {{"bytes", std::string(i, '\0') + "\xFF"},
          {"str", "naïve " + std::string(40 * i, 'x')},
          {"json", R"({"a": [1, null]})"},
          {"int", INT64_MIN + i},
          {"uint8", 255 - i},
          {"uint16", 65535 - i},
          {"uint32", UINT32_MAX - i},
          {"uint64", UINT64_MAX - static_cast<uint64_t>(i)},
          {"int8", i - 128},
          {"int16", i - 32768},
          {"int32", INT32_MIN + i},
          {"int64", INT64_MAX - i},
          {"float16", 0.1 * real},
          {"float32", 0.1 * real},
          {"float64", 0.1 * real},
          {"str_int", -i},
          {"str_float", 1.5 * real},
          {"str_decimal", "3.14159265358979323846264338"},
          {"ndarray", ramp({2, 3}, i, DType::float16)},
          {"ndarray:int16", ramp({i + 255}, -7, DType::int64)},
          {"ndarray:uint8:2,3,3", ramp({2, 3, 3}, i, DType::uint8)},
          {"pil", ramp({i % 4 + 1, 2, 5}, i, DType::uint8)},
          {"list[pil]", std::vector<data::MDSValue>(i, ramp({3, 2, 5}, i, DType::uint8))}};
}

inline MDSRecord image_record(int64_t i) {
  const Tensor image = ramp({3, 4, 6}, i, DType::uint8);
  const std::vector<data::MDSValue> two(2, image);
  return {{"jpeg", image},
          {"png", image},
          {"list[jpeg]", two},
          {"list[png]", two},
          {"jpeg_array", two}};
}

/// Five samples.
inline void write_records(MDSRecord (*record)(int64_t), data::MDSWriterOptions options) {
  for (const auto& [name, value] : record(0)) options.columns[name] = name;
  options.columns["é \"😀\""] = "int";
  data::MDSWriter writer(options);
  for (int64_t i = 0; i < 5; ++i) {
    MDSRecord sample = record(i);
    sample.emplace("é \"😀\"", i);
    writer.write(sample);
  }
  writer.finish();
}

}  // namespace stretto::testing
