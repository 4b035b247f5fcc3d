#include "testing/golden.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "core/check.h"
#include "testing/numbers.h"

namespace stretto::testing {

std::string golden_path(const std::string& name) {
  const char* moved = std::getenv("STRETTO_GOLDEN_DIR");
  return fmt::format("{}/{}", moved != nullptr ? moved : STRETTO_SOURCE_DIR "/tests/golden", name);
}

json read_golden(const std::string& name) {
  return json::parse(std::ifstream(golden_path(name + ".json"))).at("data");
}

double fingerprint_error(const Tensor& actual, const json& fingerprint) {
  if (actual.shape() != Shape(fingerprint.at(0).get<std::vector<int64_t>>())) return INFINITY;
  const std::vector<double> values = actual.to_vector<double>();
  const auto dot = [&](const std::vector<double>& other) {
    return std::inner_product(values.begin(), values.end(), other.begin(), 0.0);
  };
  const double norm = fingerprint.at(1);
  double error = std::abs(std::sqrt(dot(values)) - norm);
  for (int i = 2; i < std::ssize(fingerprint); ++i) {
    error += std::abs(dot(pattern(actual.shape(), 900 + i).to_vector<double>()) -
                      fingerprint.at(i).get<double>());
  }
  return error == 0 ? 0 : error / norm;
}

std::any make_any(const recipes::CatalogBase& catalog, const json& description) {
  for (const recipes::Component& component : catalog.components()) {
    if (component.info.name != description.at("name").get<std::string>()) continue;
    for (const auto& [key, value] : description.at("options").items()) {
      const auto option = std::ranges::find(component.options, key, &Option::name);
      require(option != component.options.end(), "{} has no option {}", component.info.name, key);
      std::vector<std::string> texts;
      for (const json& item : value) {
        texts.push_back(item.is_string() ? item.get<std::string>() : item.dump());
      }
      option->set(texts);
    }
    return component.make({});
  }
  fail("there is no component {}", description.dump());
}

}  // namespace stretto::testing
