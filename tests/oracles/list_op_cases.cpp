#include <iostream>
#include <nlohmann/json.hpp>

#include "stretto/kernels/op_case.h"

int main() try {
  using namespace stretto::kernels;
  nlohmann::json cases;
  for (const OpCase& op : builtin_cases()) {
    nlohmann::json inputs;
    for (const OpCase::Input& input : op.inputs) {
      inputs.push_back({{"shape", std::vector(input.shape.begin(), input.shape.end())},
                        {"low", input.low},
                        {"high", input.high},
                        {"is_index", input.role == OpCase::Role::index},
                        {"is_variable", input.role == OpCase::Role::variable}});
    }
    cases.push_back({{"name", op.name()}, {"torch", op.expression}, {"inputs", inputs}});
  }
  std::cout << cases << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
