#pragma once

#include "stretto/nn/decoders.h"

namespace stretto::nn {

/// The model itself, or what it wraps under the same names; null if that is no decoder.
inline std::shared_ptr<Decoder> decoder_of(const ModulePtr& model) {
  if (auto decoder = std::dynamic_pointer_cast<Decoder>(model)) return decoder;
  const Named<Child>& children = model->children();
  return children.size() == 1 && children[0].first.empty() ? decoder_of(children[0].second.get())
                                                           : nullptr;
}

}  // namespace stretto::nn
