#include "tape/leaf_writer.h"

#include <utility>

#include "core/kernels/work.h"
#include "stretto/runtime/launch.h"

namespace stretto {

LeafWriter::LeafWriter(bool fills_leaves) : fills_leaves_(fills_leaves), outer_(current) {
  flush_current();
  current = this;
}

LeafWriter::~LeafWriter() { current = outer_; }

void LeafWriter::copy_later(const Tensor& gradient, const Tensor& buffer) {
  constexpr int64_t most_waiting_bytes = int64_t{32} << 20;
  if (!waiting_.copies.empty() && waiting_.copies.back().output.device() != buffer.device())
    flush();
  waiting_.copies.push_back({gradient, buffer});
  waiting_bytes_ += distinct_bytes(gradient);
  if (waiting_bytes_ >= most_waiting_bytes) flush();
}

void LeafWriter::flush() {
  if (waiting_.copies.empty()) return;
  const kernels::CopyMany copies = std::exchange(waiting_, {});
  waiting_bytes_ = 0;
  launch(copies.copies.front().output.device(), copies);
}

void LeafWriter::flush_current() {
  if (current != nullptr) current->flush();
}

}  // namespace stretto
