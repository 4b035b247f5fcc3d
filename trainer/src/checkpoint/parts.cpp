#include "checkpoint/parts.h"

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
void append_rows(Checkpoint& checkpoint, const Checkpoint& part) {
  for (const auto& [path, rows] : part.tensors) {
    Tensor& whole = checkpoint.tensors[path];
    whole = whole.defined() && rows.dim() > 0 ? concatenate({whole, rows}) : rows;
  }
}

/// For work that may take long on some ranks, as an upload does.
void together(Communicator& ranks, const std::function<void()>& work) {
  std::future<void> working = std::async(std::launch::async, work);
  wait_for_all_ranks(ranks, &working);
  working.get();
}

bool holds_part(CheckpointStore& store, const std::string& name, const std::string& label) {
  const CheckpointStore::Path file = store.path() / name;
  return store.has(file) && store.read(file, SafetensorsPart::metadata).metadata[part_key] == label;
}

/// Returns their names; or none, if the ranks prove to have folders of their own.
std::vector<std::string> write_parts(const State& state, Checkpoint& part,
                                     const PartPlaces& places) {
  Communicator& ranks = *state.communicator;
  const std::unique_ptr<CheckpointStore> store = open_checkpoint_store(places.folder);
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

  Checkpoint part = ranks.rank() > 0 ? snapshot_of_optimizer(run) : Checkpoint();
  // These also fail if the device's results cannot be trusted.
  places = {of_rank(ranks, 0, places.folder), of_rank(ranks, 0, places.filename),
            reduced(ranks, places.serial, ReduceBy::max)};
  if (names_each_part(places.filename)) {
    drop_keys(part, run.options.save_ignore_keys);
    std::vector<std::string> names = write_parts(state, part, places);
    if (!names.empty()) return names;
  }
  for (int rank = 1; rank < ranks.world_size(); ++rank) {
    const std::string sent = of_rank(ranks, rank, rank == ranks.rank() ? as_bytes(part) : "");
    if (ranks.rank() == 0) append_rows(checkpoint, from_bytes(sent, "a rank's part"));
  }
  return {};
}

void broadcast_loaded_file(Communicator& ranks, std::optional<LoadedFile>& file) {
  if (ranks.world_size() == 1 || !on_any_rank(ranks, file.has_value())) return;
  LoadedFile& shared = file ? *file : file.emplace();
  shared.name = of_rank(ranks, 0, shared.name);
  shared.resumes = on_any_rank(ranks, shared.resumes);
  shared.is_from_folder = on_any_rank(ranks, shared.is_from_folder);
  const std::string bytes = of_rank(ranks, 0, ranks.rank() == 0 ? as_bytes(shared.checkpoint) : "");
  if (ranks.rank() > 0) shared.checkpoint = from_bytes(bytes, shared.name);
}

void merge_parts(Checkpoint& checkpoint, const std::string& name,
                 const std::function<Checkpoint(const std::string&)>& read) {
  CheckpointLabel label;
  label.persist({checkpoint, StateArchive::Direction::load});
  const int64_t ranks = std::ssize(label.parts) + 1;
  for (int64_t rank = 1; rank < ranks; ++rank) {
    const std::string& part_name = label.parts[rank - 1];
    Checkpoint part = read(part_name);
    require(part.metadata[part_key] == part_label(rank, ranks, label.run_id, label.serial),
            "{} is incomplete: {} belongs to another checkpoint", name, part_name);
    append_rows(checkpoint, part);
  }
}

}  // namespace stretto
