#pragma once

#include <map>
#include <string>

namespace stretto::cpu::onednn {

/// The functions that a loaded library takes from others, by name, each with the word of its global
/// offset table through which it calls them.
class Imports {
 public:
  /// Of the library that holds `address`.
  explicit Imports(const void* address);

  const std::multimap<std::string, void**>& slots() const { return slots_; }
  /// Makes that library alone call these in place of the functions of their names. Returns false,
  /// with nothing changed, if the system forbids it.
  bool redirect(const std::map<std::string, void*>& replacements) const;

 private:
  std::multimap<std::string, void**> slots_;
  char* protected_pages_ = nullptr;  // The loader made these read-only when it had filled them.
  size_t protected_bytes_ = 0;
};

}  // namespace stretto::cpu::onednn
