#include <iostream>
#include <nlohmann/json.hpp>

#include "autograd/cases/op_case.h"

int main() try {
  using namespace stretto::testing;
  nlohmann::json cases;
  for (const OpCase& op : op_cases()) {
    nlohmann::json inputs;
    for (const Input& input : op.inputs) {
      inputs.push_back({{"shape", std::vector(input.shape.begin(), input.shape.end())},
                        {"low", input.low},
                        {"high", input.high},
                        {"is_index", input.role == Role::index},
                        {"is_variable", input.role == Role::variable}});
    }
    cases.push_back({{"name", op.name()}, {"torch", op.torch}, {"inputs", inputs}});
  }
  std::cout << cases << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
