#include "checkpoint/parts.h"

#include <algorithm>
#include <ranges>

#include "checkpoint/spilling.h"
#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "io/uri.h"
#include "placeholders.h"
#include "ranks/agreement.h"
#include "stretto/autograd/shaping.h"

namespace stretto {
namespace {

std::string as_bytes(const Checkpoint& checkpoint) {
  std::string bytes;
  write_checkpoint("", checkpoint, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Checkpoint from_bytes(const std::string& bytes, const std::string& name) {
  return read_checkpoint(source_of(std::as_bytes(std::span(bytes))), name);
}

std::string part_label(int64_t rank, int64_t ranks, const std::string& run_id, int64_t serial) {
  return fmt::format("rank {} of {}, in save {} of the run {}", rank, ranks, serial, run_id);
}

bool names_each_part(const std::string& filename) {
  const auto has = [text = lowercase(filename)](std::string_view field) {
    return text.find(fmt::format("{{{}}}", field)) != std::string::npos ||
           text.find(fmt::format("{{{}:", field)) != std::string::npos;
  };
  return has("rank") && (has("batch") || has("sample"));
}

/// Each rank's rows follow those of the one before.
void join_rows(Checkpoint& checkpoint, std::vector<Checkpoint> parts, SpillFile* spill) {
  std::map<std::string, Tensors> pieces;
  for (Checkpoint& part : parts) {
    for (const auto& [path, rows] : std::exchange(part.tensors, {})) pieces[path].push_back(rows);
  }
  for (auto& [path, rows] : pieces) {
    Tensor& whole = checkpoint.tensors[path];
    if (whole.defined()) rows.insert(rows.begin(), whole);
    const auto fits = [&](const Tensor& other) {
      return other.dtype() == rows[0].dtype() && other.dim() == rows[0].dim() &&
             (other.dim() == 0 || std::ranges::equal(other.shape() | std::views::drop(1),
                                                     rows[0].shape() | std::views::drop(1)));
    };
    require(std::ranges::all_of(rows, fits), "the parts of {} do not fit together",
            in_quotes(path));
    whole = rows.size() == 1 || rows[0].dim() == 0 ? rows.back()
            : spill != nullptr                     ? spill->joined(rows)
                                                   : concatenate(rows);
    rows.clear();
  }
}

/// One tensor at a time, which only the first rank keeps.
Checkpoint part_of_rank(Communicator& ranks, int rank, const Checkpoint& own, SpillFile* spill) {
  const bool sends = rank == ranks.rank();
  Checkpoint received;
  auto next = own.tensors.begin();
  for (int64_t left = reduced(ranks, sends ? std::ssize(own.tensors) : 0, ReduceBy::max); left > 0;
       --left) {
    const std::string sent = of_rank(ranks, rank, sends ? as_bytes({{*next++}}) : "");
    if (ranks.rank() > 0) continue;
    for (const auto& [path, rows] : from_bytes(sent, "a rank's part").tensors)
      received.tensors[path] = spill != nullptr ? spill->copy_of(rows) : rows;
  }
  return received;
}

bool holds_part(CheckpointStore& store, const std::string& name, const std::string& label) {
  const CheckpointStore::Path file = store.path() / name;
  return store.has(file) && store.read(file, SafetensorsPart::metadata).metadata[part_key] == label;
}

/// Returns their names; or none, if the ranks prove to have folders of their own.
std::vector<std::string> write_parts(Run& run, Checkpoint& part, const PartPlaces& places) {
  const State& state = run.state;
  Communicator& ranks = *state.communicator;
  std::shared_ptr<CheckpointStore>& store = run.store_for_parts;
  if (!store) store = open_checkpoint_store(places.folder);
  const auto label_of = [&](int rank) {
    return part_label(rank, ranks.world_size(), state.run_id, places.serial);
  };
  const std::string own = fill_placeholders(places.filename, state);
  std::vector<std::string> names;
  for (int rank = 1; rank < ranks.world_size(); ++rank) names.push_back(of_rank(ranks, rank, own));

  part.metadata[part_key] = label_of(ranks.rank());
  together(ranks, [&] {
    if (ranks.rank() > 0) store->write(store->path() / own, part);
  });
  bool is_missing = false;
  together(ranks, [&] {
    for (int rank = 1; ranks.rank() == 0 && !is_missing && rank < ranks.world_size(); ++rank)
      is_missing = !holds_part(*store, names[rank - 1], label_of(rank));
  });
  if (!on_any_rank(ranks, is_missing)) return names;
  if (ranks.rank() > 0) store->remove(store->path() / own);
  return {};
}

}  // namespace

std::vector<std::string> add_other_ranks(Run& run, Checkpoint& checkpoint, PartPlaces places) {
  const State& state = run.state;
  Communicator& ranks = *state.communicator;
  save_other_generators(gather_generators(ranks, run.generator()), checkpoint);
  if (!state.optimizer || state.optimizer->distribution().zero_stage == 0) return {};

  Checkpoint part = ranks.rank() > 0 ? view_of_optimizer(run) : Checkpoint();
  // These also fail if the device's results cannot be trusted.
  places = {of_rank(ranks, 0, places.folder), of_rank(ranks, 0, places.filename),
            reduced(ranks, places.serial, ReduceBy::max)};
  if (names_each_part(places.filename)) {
    drop_keys(part, run.options.save_ignore_keys);
    std::vector<std::string> names = write_parts(run, part, places);
    if (!names.empty()) return names;
  }
  const std::unique_ptr<SpillFile> spill = spill_file_for(run.options, state);
  std::vector<Checkpoint> parts;
  for (int rank = 1; rank < ranks.world_size(); ++rank)
    parts.push_back(part_of_rank(ranks, rank, part, spill.get()));
  join_rows(checkpoint, std::move(parts), spill.get());
  return {};
}

void broadcast_loaded_file(Communicator& ranks, std::optional<LoadedFile>& file) {
  if (ranks.world_size() == 1 || !on_any_rank(ranks, file.has_value())) return;
  LoadedFile& shared = file ? *file : file.emplace();
  shared.name = of_rank(ranks, 0, shared.name);
  shared.resumes = on_any_rank(ranks, shared.resumes);
  shared.is_from_folder = on_any_rank(ranks, shared.is_from_folder);
  Checkpoint rest = shared.checkpoint;
  std::erase_if(rest.tensors, [](const auto& entry) { return is_of_parameters(entry.first); });
  const std::string bytes = of_rank(ranks, 0, ranks.rank() == 0 ? as_bytes(rest) : "");
  if (ranks.rank() > 0) shared.checkpoint = from_bytes(bytes, shared.name);
}

void merge_parts(Checkpoint& checkpoint, const std::string& name,
                 const std::function<Checkpoint(const std::string&)>& read, SpillFile* spill) {
  CheckpointLabel label;
  label.persist({checkpoint, StateArchive::Direction::load});
  const int64_t ranks = std::ssize(label.parts) + 1;
  std::vector<Checkpoint> parts;
  for (int64_t rank = 1; rank < ranks; ++rank) {
    const std::string& part_name = label.parts[rank - 1];
    Checkpoint& part = parts.emplace_back(read(part_name));
    require(part.metadata[part_key] == part_label(rank, ranks, label.run_id, label.serial),
            "{} is incomplete: {} belongs to another checkpoint", name, part_name);
  }
  join_rows(checkpoint, std::move(parts), spill);
}

}  // namespace stretto
