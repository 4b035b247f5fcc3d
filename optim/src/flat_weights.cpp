#include "optim/flat_weights.h"

#include <set>

#include "core/check.h"
#include "core/memory/pager.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto::optim {
namespace {

bool fills_storage(const Tensor& x) {
  return x.storage()->bytes() == x.numel() * size_of(x.dtype()) && views::is_dense(x);
}

bool must_stay(const Tensor& parameter) {
  // Nothing could be written back to elements that are read-only or repeated.
  if (parameter.numel() == 0 || parameter.storage()->is_read_only()) return false;
  for (int dim = 0; dim < parameter.dim(); ++dim) {
    if (parameter.size(dim) > 1 && parameter.stride(dim) == 0) return false;
  }
  return parameter.storage()->has_outside_users() ||
         (!fills_storage(parameter) && parameter.storage().use_count() > 1);
}

/// The parameter keeps a storage of its own, so its views follow it and its changes count apart.
void move_into(const Tensor& parameter, const Tensor& place) {
  fills_storage(parameter) ? views::relocate(*parameter.storage(), place)
                           : parameter.set_data(views::alias(place));
}

}  // namespace

FlatWeights::FlatWeights(const FlatLayout& layout)
    : layout_(layout), whole_(zeros({layout.size()}, options_of(layout[0].parameter))) {
  std::set<const void*> starts;
  is_shared_.reserve(layout.places().size());
  for (const FlatLayout::Place& place : layout.places()) {
    const Tensor& parameter = place.parameter;
    require<UsageError>(!is_paged(parameter),
                        "optimizer: a parameter of shape {} is sharded, so zero_stage must be 3",
                        parameter.shape());
    is_shared_.push_back(must_stay(parameter));
    require<UsageError>(parameter.numel() == 0 || starts.insert(parameter.raw_data()).second,
                        "optimizer: a parameter of shape {} has the same memory as another; to tie "
                        "weights, use one tensor in both places",
                        parameter.shape());
  }
  for (size_t i = 0; i < is_shared_.size(); ++i) {
    const Tensor place = layout.view(whole_, i);
    transfer(layout[i].parameter, place);
    if (!is_shared_[i]) move_into(layout[i].parameter, place);
  }
  if (whole_.device().is_cpu() || whole_.dtype() != DType::float32) return;
  narrow_ = std::make_shared<NarrowWeights>(whole_, is_shared_.size());
  for (size_t i = 0; i < is_shared_.size(); ++i) {
    if (!is_shared_[i]) narrow_->add(i, layout[i].parameter, layout[i].span.begin);
  }
}

bool FlatWeights::holds(const std::vector<Tensor>& parameters) const {
  if (parameters.size() != is_shared_.size()) return false;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    const void* place = whole_.storage()->data() + layout_[i].span.begin * size_of(whole_.dtype());
    const bool fits = is_shared_[i] ? parameter.dtype() == whole_.dtype() &&
                                          parameter.device() == whole_.device() &&
                                          !parameter.storage()->is_read_only()
                                    : parameter.raw_data() == place;
    if (!fits || !parameter.is(layout_[i].parameter)) return false;
  }
  return true;
}

void FlatWeights::read_shared(const Choice& is_chosen) const {
  for (size_t i = 0; i < is_shared_.size(); ++i) {
    if (is_shared_[i] && is_chosen(i)) transfer(layout_[i].parameter, layout_.view(whole_, i));
  }
}

void FlatWeights::write_shared(const Choice& is_chosen) const {
  for (size_t i = 0; i < is_shared_.size(); ++i) {
    if (is_shared_[i] && is_chosen(i)) transfer(layout_.view(whole_, i), layout_[i].parameter);
  }
}

}  // namespace stretto::optim
