#include "streaming/epoch_plan.h"

#include <bit>
#include <numeric>
#include <set>

namespace stretto::data {
namespace {

constexpr uint64_t plan_stream = 4;  // The loader and SampleRandom have the labels before.
constexpr uint64_t subset_stream = 5;

/// (a · b + offset) / divisor, without overflow.
int64_t scaled(int64_t a, int64_t b, int64_t divisor, int64_t offset = 0) {
  __extension__ using Wide = __int128;
  return static_cast<int64_t>((Wide{a} * b + offset) / divisor);
}

/// Where a random permutation of [0, count) takes `value`: a Feistel network on the next power of
/// four, applied until it lands within the range.
int64_t permuted(int64_t value, int64_t count, uint64_t key) {
  constexpr uint64_t rounds = 6;
  const auto half =
      static_cast<unsigned>(std::max<int>(2, (std::bit_width<uint64_t>(count - 1) + 1) / 2));
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto bits = static_cast<uint64_t>(value);
  do {
    for (uint64_t round = 0; round < rounds; ++round)
      bits =
          ((bits & mask) << half) | (((bits >> half) ^ philox(key, round, bits & mask)[0]) & mask);
  } while (std::cmp_greater_equal(bits, count));
  return static_cast<int64_t>(bits);
}

}  // namespace

struct EpochPlan::Pass {
  /// What it takes of one shard.
  struct Piece {
    int64_t shard;
    int64_t start;
    int64_t count;
  };

  Pass(const Catalog& catalog, const OrderOptions& options, size_t stream, int64_t number)
      : shuffles(options.shuffle) {
    const Catalog::Share& share = catalog.shares[stream];
    size = std::min(share.samples, share.chosen - number * share.samples);
    lanes = shuffles ? std::min(share.lanes, size) : 1;
    const auto generator_for = [&](uint64_t purpose, int64_t epoch) {
      return Generator(options.seed).fork(purpose).fork(epoch).fork(stream).fork(number);
    };
    Generator ordering = generator_for(plan_stream, options.epoch);
    Generator choosing =
        generator_for(subset_stream,
                      catalog.options.sampling_method == SamplingMethod::fixed ? 0 : options.epoch);
    order_key = ordering.bits();
    subset_key = choosing.bits();
    const int64_t phase = choosing.below(share.samples);

    std::vector<int64_t> order(share.shards);
    std::iota(order.begin(), order.end(), 0);
    if (shuffles) order = ordering.permutation(share.shards);
    const int64_t origin = catalog.shards[share.first_shard].first_sample;
    for (const int64_t own : order) {
      const Catalog::Entry& entry = catalog.shards[share.first_shard + own];
      const int64_t before = entry.first_sample - origin;
      const int64_t count = scaled(before + entry.info->samples, size, share.samples, phase) -
                            scaled(before, size, share.samples, phase);
      const int64_t start = pieces.empty() ? 0 : pieces.back().start + pieces.back().count;
      if (count > 0) pieces.push_back({share.first_shard + own, start, count});
    }
  }

  /// Among the shards that have been laid end to end.
  int64_t position_of(int64_t turn) const {
    const int64_t lane = turn % lanes;
    return lane * (size / lanes) + std::min(lane, size % lanes) + turn / lanes;
  }

  const Piece& piece_at(int64_t position) const {
    return *(std::ranges::upper_bound(pieces, position, {}, &Piece::start) - 1);
  }

  int64_t sample_at(int64_t turn, const Catalog& catalog) const {
    const int64_t position = position_of(turn);
    const Piece& piece = piece_at(position);
    const Catalog::Entry& entry = catalog.shards[piece.shard];
    int64_t within = position - piece.start;
    if (shuffles) within = permuted(within, piece.count, order_key + piece.shard);
    if (piece.count < entry.info->samples)
      within = permuted(within, entry.info->samples, subset_key + piece.shard);
    return entry.first_sample + within;
  }

  /// Calls `visit(turn, shard)` for the first turn in [first, end) at which a lane is in a shard.
  template <class Visit>
  void visit_shards(int64_t first, int64_t end, const Visit& visit) const {
    for (int64_t start = first; start < std::min(end, first + lanes); ++start) {
      for (int64_t turn = start; turn < end;) {
        const Piece& piece = piece_at(position_of(turn));
        visit(turn, piece.shard);
        turn += (piece.start + piece.count - position_of(turn)) * lanes;
      }
    }
  }

  bool shuffles;
  int64_t size;
  int64_t lanes;
  uint64_t order_key;
  uint64_t subset_key;
  std::vector<Piece> pieces;
};

EpochPlan::EpochPlan(const Catalog& catalog, const OrderOptions& options)
    : catalog_(catalog), options_(options) {}

std::vector<int64_t> EpochPlan::turns_before(int64_t place) const {
  std::vector<int64_t> turns;
  int64_t rest = catalog_.epoch_size;
  for (const Catalog::Share& share : catalog_.shares) {
    turns.push_back(options_.shuffle && rest > 0 ? scaled(place, share.chosen, rest)
                                                 : std::min(place, share.chosen));
    place -= turns.back();
    rest -= share.chosen;
  }
  return turns;
}

std::shared_ptr<const EpochPlan::Pass> EpochPlan::pass(size_t stream, int64_t number) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = recent_.find({stream, number}); known != recent_.end())
    return known->second;
  if (recent_.size() >= 8 * catalog_.shares.size()) recent_.clear();
  return recent_[{stream, number}] =
             std::make_shared<const Pass>(catalog_, options_, stream, number);
}

std::vector<int64_t> EpochPlan::samples(int64_t first, int64_t count) const {
  std::vector<int64_t> samples;
  std::vector<int64_t> turns = turns_before(first);
  for (int64_t place = first; place < first + count; ++place) {
    const std::vector<int64_t> next = turns_before(place + 1);
    const size_t stream = std::ranges::mismatch(turns, next).in1 - turns.begin();
    const int64_t turn = turns[stream]++;
    const int64_t length = catalog_.shares[stream].samples;
    samples.push_back(pass(stream, turn / length)->sample_at(turn % length, catalog_) +
                      turn / length * catalog_.samples);
  }
  return samples;
}

std::vector<int64_t> EpochPlan::shards(int64_t first, int64_t count) const {
  const std::vector<int64_t> starts = turns_before(first);
  const std::vector<int64_t> ends = turns_before(first + count);
  std::vector<std::pair<double, int64_t>> needs;
  for (size_t stream = 0; stream < starts.size(); ++stream) {
    const int64_t start = starts[stream];
    const int64_t length = catalog_.shares[stream].samples;
    // Two passes from any point have met every shard.
    const int64_t end = std::min(ends[stream], start + 2 * length);
    for (int64_t base = start / length * length; base < end && start < end; base += length) {
      const auto note = [&](int64_t turn, int64_t shard) {
        const double share =
            static_cast<double>(base + turn - start) / static_cast<double>(ends[stream] - start);
        needs.emplace_back(options_.shuffle ? share : share + static_cast<double>(stream), shard);
      };
      pass(stream, base / length)
          ->visit_shards(std::max(start, base) - base, std::min(end - base, length), note);
    }
  }
  std::ranges::sort(needs);
  std::vector<int64_t> shards;
  std::set<int64_t> seen;
  for (const auto& [when, shard] : needs) {
    if (seen.insert(shard).second) shards.push_back(shard);
  }
  return shards;
}

}  // namespace stretto::data
