#include "gradient_averaging.h"

#include <algorithm>

#include "autograd/gradient_buffers.h"
#include "autograd/gradient_watch.h"
#include "core/collectives.h"
#include "core/memory/views.h"
#include "sharded_gradients.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/error.h"
#include "stretto/runtime/streams.h"

namespace stretto::distributed {
namespace {

constexpr double first_bucket_mib = 1;  // So that the network has work early.
constexpr size_t most_copies_in_flight = 2;

}  // namespace

GradientAveraging::GradientAveraging(const DistributedState& state)
    : state_(state),
      gradients_(state.gradients()),
      layout_(state.layout()),
      tensor_options_(options_of(state.weights().whole())),
      ranks_(state.ranks()),
      is_used_(layout_.places().size()),
      is_awaited_(is_used_.size()),
      unsent_parts_(is_used_.size()) {
  if (!gradients_.is_whole()) dynamic_cast<ShardedGradients&>(gradients_).zero_cleared();
  cut_buckets();
}

// From the last parameter to the first, as gradients arrive. Buckets depend only on the layout,
// because they can affect the order of summation, and so the rounding.
void GradientAveraging::cut_buckets() {
  const auto is_full = [&](const Bucket& bucket) {
    const double wanted = state_.options().bucket_mib;
    const double mib = buckets_.size() == 1 ? std::min(wanted, first_bucket_mib) : wanted;
    return static_cast<double>(bucket.span.size() * size_of(tensor_options_.dtype)) >= mib * 0x1p20;
  };
  const bool is_whole = gradients_.is_whole();
  for (int owner = is_whole ? 0 : ranks_.world_size() - 1; owner >= 0; --owner) {
    const optim::FlatSpan shard =
        is_whole ? optim::FlatSpan{0, layout_.size()} : state_.shards().of(owner);
    for (size_t i = is_used_.size(); i-- > 0;) {
      const optim::FlatSpan part = layout_[i].span.within(shard);
      if (part.empty()) continue;
      if (buckets_.empty() || is_full(buckets_.back()) || buckets_.back().owner != owner ||
          layout_[buckets_.back().parameters.back()].group != layout_[i].group)
        buckets_.push_back({.span = part, .owner = owner});
      buckets_.back().span.begin = part.begin;
      buckets_.back().parameters.push_back(i);
      ++unsent_parts_[i];
    }
  }
}

void GradientAveraging::run(const Tensor& loss) try {
  if (loss.defined()) {
    GradientWatch watch{
        .begin = [this](const std::vector<size_t>& coming) { agree_on_order(coming); },
        .is_whole =
            [this](size_t parameter) {
              is_awaited_[parameter] = false;
              if (!waits_for_end_) send_ready_buckets();
            }};
    for (const optim::FlatLayout::Place& place : layout_.places())
      watch.leaves.push_back(place.parameter);
    backward_watched(loss, watch);
  } else {
    agree_on_order({});
  }
  const NoGrad no_grad;
  const ProfileRange range(tensor_options_.device, "all_reduce");
  send_ready_buckets();
  while (!in_flight_.empty()) receive_oldest();
  for (size_t i = 0; i < is_used_.size(); ++i) {
    if (!is_used_[i] || gradients_.has(i)) continue;
    if (gradients_.is_whole()) {
      set_grad(layout_[i].parameter, layout_.view(gradients_.held(), i));
    } else {
      dynamic_cast<ShardedGradients&>(gradients_).mark_averaged(i);
    }
  }
} catch (const OutOfMemory&) {
  for (const InFlight& one : in_flight_) one.pending->wait();  // The step may be tried again.
  throw;
}

void GradientAveraging::agree_on_order(const std::vector<size_t>& coming) {
  std::vector<double> arrival(is_used_.size());  // 0 for never, and 1 for before this pass.
  for (size_t i = 0; i < arrival.size(); ++i)
    arrival[i] = layout_[i].parameter.grad().defined() ? 1 : 0;
  for (size_t turn = 0; turn < coming.size(); ++turn) {
    arrival[coming[turn]] = static_cast<double>(turn + 2);
    is_awaited_[coming[turn]] = true;
  }
  // A rank that does not wait for a gradient would send its bucket before a batch norm's sums, and
  // another after them.
  const std::vector<double> own = arrival;
  arrival = reduced(ranks_, own, ReduceBy::max);
  waits_for_end_ = SyncBatchNorm::ranks()->world_size() > 1 && on_any_rank(ranks_, arrival != own);
  for (size_t i = 0; i < arrival.size(); ++i) is_used_[i] = arrival[i] > 0;

  const auto last_arrival = [&](const Bucket& bucket) {
    double last = 0;
    for (const size_t i : bucket.parameters) last = std::max(last, arrival[i]);
    return last;
  };
  std::erase_if(buckets_, [&](const Bucket& bucket) { return last_arrival(bucket) == 0; });
  std::ranges::stable_sort(buckets_, {}, last_arrival);
}

void GradientAveraging::send_ready_buckets() {
  const bool is_whole = gradients_.is_whole();
  const bool sends_copies = !is_whole || state_.options().reduce_in_bf16;
  for (; sent_ < buckets_.size(); ++sent_) {
    const Bucket& bucket = buckets_[sent_];
    if (std::ranges::any_of(bucket.parameters, [&](size_t i) { return is_awaited_[i]; })) break;
    if (sends_copies && in_flight_.size() >= most_copies_in_flight) receive_oldest();
    Tensor share = contribution_to(bucket);
    share /= ranks_.world_size();
    if (state_.options().reduce_in_bf16) share = to(share, DType::bfloat16);
    const auto kind = is_whole ? Collective::Kind::all_reduce : Collective::Kind::reduce;
    in_flight_.push_back(
        {&bucket, share, ranks_.start({kind, share, share, ReduceBy::sum, bucket.owner})});
  }
  if (!in_flight_.empty()) in_flight_.back().pending->advance();
}

/// This rank's gradients there, and zeros where it has none.
Tensor GradientAveraging::contribution_to(const Bucket& bucket) {
  if (gradients_.is_whole()) {
    for (const size_t i : bucket.parameters) {
      if (!gradients_.has(i)) fill_(layout_[i].span.of(gradients_.held()), 0);
    }
    return bucket.span.of(gradients_.held());
  }
  Tensor copy = zeros({bucket.span.size()}, tensor_options_);
  for (const size_t i : bucket.parameters) {
    const optim::FlatLayout::Place& place = layout_[i];
    if (!place.parameter.grad().defined()) continue;
    const optim::FlatSpan part = place.span.within(bucket.span);
    copy_(part.of(copy, bucket.span.begin),
          part.of(views::flat(place.parameter.grad()), place.span.begin));
    if (--unsent_parts_[i] == 0) drop_local_grad(place.parameter);
  }
  return copy;
}

void GradientAveraging::receive_oldest() {
  const InFlight oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  oldest.pending->wait();
  const optim::FlatSpan span = oldest.bucket->span;
  if (!gradients_.is_whole()) {
    if (oldest.bucket->owner == ranks_.rank())
      dynamic_cast<ShardedGradients&>(gradients_).add_averaged(span, oldest.sent);
  } else if (oldest.sent.storage() != gradients_.held().storage()) {
    copy_(span.of(gradients_.held()), oldest.sent);
  }
}

}  // namespace stretto::distributed
