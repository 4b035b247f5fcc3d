#include "optim/flat_gradients.h"

#include <utility>

#include "autograd/gradient_buffers.h"
#include "stretto/autograd/ops.h"

namespace stretto::optim {

FlatGradients::FlatGradients(const FlatLayout& layout, Tensor whole)
    : layout_(layout), whole_(std::move(whole)) {
  place_in_whole();
}

void FlatGradients::place_in_whole() const {
  for (size_t i = 0; i < layout_.places().size(); ++i)
    place_grad(layout_[i].parameter, is_whole() ? layout_.view(whole_, i) : Tensor());
}

const Tensor& FlatGradients::whole() {
  clear_stale();
  return whole_;
}

void FlatGradients::clear_stale() const {
  const NoGrad no_grad;
  for (size_t i = 0; is_whole() && i < layout_.places().size(); ++i) {
    if (!has(i)) fill_(layout_.view(whole_, i), 0);
  }
}

}  // namespace stretto::optim
