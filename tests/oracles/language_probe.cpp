// Shows check_language_models.py what no command prints. Its JSON comes on standard input.
#include <iostream>
#include <nlohmann/json.hpp>

#include "jinja/render.h"
#include "stretto/autograd/ops.h"
#include "stretto/stretto.h"

namespace {

using namespace stretto;
using Json = nlohmann::ordered_json;

Json rendered(const Json& example) try {
  data::jinja::Namespace variables;
  for (const auto& [name, value] : example.at("given").items())
    variables[name] = data::jinja::Value::of_json(value);
  return {{"text", data::jinja::render(data::jinja::parse(example.at("source").get<std::string>()),
                                       variables)}};
} catch (const Error& error) {
  return {{"error", error.what()}};
}

}  // namespace

int main(int argc, char** argv) try {
  const Json given = Json::parse(std::cin);
  if (argc == 4) {
    Tensors rows;
    for (const Json& row : given) rows.push_back(tensor(row.get<std::vector<int64_t>>()));
    save_safetensors(
        argv[3],
        {{"logits", Predictor({.load_path = argv[2], .device = Device::cpu()})(stack(rows))}});
    return 0;
  }
  Json results = Json::array();
  for (const Json& example : given) results.push_back(rendered(example));
  std::cout << results;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
