#include <stretto/autograd/ops.h>

// Stretto's own flags must not reach a consumer.
#if defined(__NO_MATH_ERRNO__) && !defined(__clang_analyzer__)
#error "-fno-math-errno has leaked"
#endif

int main() {
  const stretto::Tensor x = stretto::full({}, 3).set_requires_grad();
  (x * x).backward();
  return x.grad().item() == 6 ? 0 : 1;
}
