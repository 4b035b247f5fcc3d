// What check_pytorch.py calls through ctypes.

#include <stretto/stretto.h>

#include <string>

using namespace stretto;

namespace {

std::string last_error;

template <class Work>
auto or_null(const Work& work) -> decltype(work()) try {
  return work();
} catch (const std::exception& error) {
  last_error = error.what();
  return nullptr;
}

}  // namespace

extern "C" {

const char* error_message() { return last_error.c_str(); }

Tensor* take(DLManagedTensor* managed) {
  return or_null([&] { return new Tensor(from_dlpack(managed)); });
}

Tensor* take_versioned(DLManagedTensorVersioned* managed) {
  return or_null([&] { return new Tensor(from_dlpack(managed)); });
}

DLManagedTensor* give(const Tensor* x) { return to_dlpack(*x); }
DLManagedTensorVersioned* give_versioned(const Tensor* x) { return to_dlpack_versioned(*x); }
void drop(const Tensor* x) { delete x; }
void fill(const Tensor* x, double value) { fill_(*x, value); }
Tensor* cloned(const Tensor* x) { return new Tensor(clone(*x)); }
int64_t allocated_bytes() { return memory_stats().allocated_bytes; }

Tensor* predict(const char* run_directory, const Tensor* inputs) {
  return or_null(
      [&] { return new Tensor(recipes::Recipe::of_run(run_directory).predictor()(*inputs)); });
}
}
