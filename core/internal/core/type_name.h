#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>

namespace stretto {

/// Without its namespaces.
inline std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  const std::string whole = name ? name.get() : type.name();
  return whole.substr(whole.rfind(':', whole.find('<')) + 1);
}

}  // namespace stretto
