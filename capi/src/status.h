#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/check.h"
#include "stretto/c_api.h"

namespace stretto::capi {

/// A failure that has a status of its own.
class StatusError : public Error {
 public:
  StatusError(stretto_status status, const std::string& message) : Error(message), status(status) {}

  stretto_status status;
};

/// Records the present exception as the thread's last error, and returns its status.
stretto_status status_of_exception(const char* function) noexcept;

template <class Work>
stretto_status guarded(const char* function, const Work& work) noexcept {
  try {
    work();
    return STRETTO_OK;
  } catch (...) {
    return status_of_exception(function);
  }
}

template <class T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail<UsageError>("the {} is null", name);
  return pointer;
}

/// A list that ends with null, or is null.
std::vector<std::string> strings_of(const char* const* list);

}  // namespace stretto::capi
