#include "core/collectives.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/check.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "core/text.h"

namespace stretto {

const char* name_of(Collective::Kind kind) {
  return std::array{"all_reduce", "reduce", "reduce_scatter", "all_gather", "broadcast"}.at(
      static_cast<size_t>(kind));
}

std::vector<double> reduced(Communicator& ranks, std::vector<double> values, ReduceBy op) {
  if (ranks.world_size() == 1) return values;
  const Tensor all = tensor(values);
  ranks.all_reduce(all, op);
  return all.to_vector<double>();
}

int64_t reduced(Communicator& ranks, int64_t value, ReduceBy op) {
  if (ranks.world_size() == 1) return value;
  const Tensor all = tensor({value});
  ranks.all_reduce(all, op);
  return all.item<int64_t>();
}

bool on_any_rank(Communicator& ranks, bool value) {
  return reduced(ranks, value ? 1 : 0, ReduceBy::max) != 0;
}

std::vector<int64_t> gathered(Communicator& ranks, const std::vector<int64_t>& values) {
  if (ranks.world_size() == 1) return values;
  const Tensor all = Tensor::on_host({ranks.world_size() * std::ssize(values)}, DType::int64);
  ranks.all_gather(tensor(values), all);
  return all.to_vector<int64_t>();
}

double of_first_rank(Communicator& ranks, double value) {
  if (ranks.world_size() == 1) return value;
  const Tensor shared = tensor({value});
  ranks.broadcast(shared);
  return shared.item();
}

std::string of_rank(Communicator& ranks, int root, std::string text) {
  if (ranks.world_size() == 1) return text;
  constexpr int64_t largest_piece = int64_t{1} << 28;
  const int64_t size = reduced(ranks, ranks.rank() == root ? std::ssize(text) : 0, ReduceBy::max);
  text.resize(size);
  // The tensor owns the text, since a collective that fails may still write to it later.
  const auto kept = std::make_shared<std::string>(std::move(text));
  const Tensor bytes(std::make_shared<Storage>(kept->data(), size, [kept](void*) {}), DType::uint8,
                     {size}, {1});
  for (int64_t at = 0; at < size; at += largest_piece)
    ranks.broadcast(views::narrow(bytes, 0, at, std::min(largest_piece, size - at)), root);
  return std::move(*kept);
}

void require_same_on_all_ranks(Communicator& ranks, std::string_view what,
                               const std::map<std::string, std::string>& entries) {
  if (ranks.world_size() == 1) return;
  std::vector<std::string> lines;
  lines.reserve(entries.size());
  for (const auto& [key, value] : entries)
    lines.push_back(percent_encoded(key, "=") + "=" + percent_encoded(value, "="));
  std::map<std::string, std::array<std::string, 2>> both;
  for (const std::string& line : split(of_rank(ranks, 0, join(lines, "\n")), '\n')) {
    const std::vector<std::string> parts = split(line, '=');
    if (parts.size() == 2) both[percent_decoded(parts[0])][0] = percent_decoded(parts[1]);
  }
  for (const auto& [key, value] : entries) both[key][1] = value;

  const auto shown = [](const std::string& text) {
    return text.empty() ? "none" : in_quotes(text);
  };
  const auto odd = std::ranges::find_if(
      both, [](const auto& entry) { return entry.second[0] != entry.second[1]; });
  const int64_t first_odd =
      reduced(ranks, odd != both.end() ? ranks.rank() : ranks.world_size(), ReduceBy::min);
  if (first_odd == ranks.world_size()) return;
  const std::string difference =
      odd == both.end() ? ""
                        : fmt::format("{} is {} on rank 0, and {} on rank {}", odd->first,
                                      shown(odd->second[0]), shown(odd->second[1]), ranks.rank());
  fail<UsageError>("the ranks have different {}: {}", what,
                   of_rank(ranks, static_cast<int>(first_odd), difference));
}

std::string timeout_message(int rank, double seconds, std::string_view work) {
  return fmt::format(
      "rank {} has waited {:g} seconds for the others, in {}. One has died, frozen or lost its "
      "network; if it is only slow, raise dist_timeout",
      rank, seconds, work);
}

Ranks place_among(Communicator& ranks, int color) {
  const std::vector<int64_t> all = gathered(ranks, {color, ranks.ranks().node_rank});
  Ranks place{0, 0, 0, 0, 0};
  std::set<int64_t> earlier_hosts;
  for (size_t i = 0; i < all.size(); i += 2) {
    if (all[i] != color) continue;
    const int is_earlier = static_cast<int>(i / 2) < ranks.rank() ? 1 : 0;
    ++place.world_size;
    place.rank += is_earlier;
    if (all[i + 1] < ranks.ranks().node_rank) earlier_hosts.insert(all[i + 1]);
    if (all[i + 1] != ranks.ranks().node_rank) continue;
    ++place.local_world_size;
    place.local_rank += is_earlier;
  }
  place.node_rank = static_cast<int>(earlier_hosts.size());
  return place;
}

}  // namespace stretto
