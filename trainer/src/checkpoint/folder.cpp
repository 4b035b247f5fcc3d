#include "checkpoint/folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "checkpoint/parts.h"
#include "core/check.h"
#include "core/text.h"
#include "io/compression.h"
#include "placeholders.h"

#include "stretto/io/object_store.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

constexpr const char* damaged_suffix = ".damaged";

std::string compression_suffix(const TrainerOptions& options) {
  const bool is_named = data::names_compressed_file(options.save_filename);
  const std::string named = is_named ? fs::path(options.save_filename).extension().string() : "";
  const std::string asked = std::array{"", ".gz", ".bz2", ".xz", ".zst"}.at(
      static_cast<size_t>(options.save_compression));
  require<UsageError>(
      !is_named || asked.empty() || asked == named || (asked == ".xz" && named == ".lzma"),
      "save_filename ends in {}, but save_compression asks for {}", named, asked);
  return is_named ? named : asked;
}

std::string without_compression(const fs::path& name) {
  return (data::names_compressed_file(name) ? fs::path(name).replace_extension() : name).string();
}

/// For clean-up, whose failure should not stop a run.
template <class Action>
void warn_of_failure(const Action& action) try {
  action();
} catch (const Error& error) {
  warn("{}", error.what());
}

bool matches_glob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_PATHNAME | FNM_EXTMATCH) == 0;
}

}  // namespace

CheckpointFolder::CheckpointFolder(CheckpointStore& store, const TrainerOptions& options,
                                   const State& state)
    : store_(store),
      path_(store.path()),
      suffix_(compression_suffix(options)),
      filename_(without_compression(options.save_filename)),
      best_name_(without_compression(fill_placeholders(options.save_best_filename, state))) {
  if (filename_.find("{run_name}") != std::string::npos) only_run_name_ = state.run_name;
  for (const fs::path& file : store.files(std::ranges::count(filename_, '/'))) {
    has_damaged_ = has_damaged_ || file.extension() == damaged_suffix;
    if (file.extension() != damaged_suffix) examine(file, glob_for(filename_, state));
  }
  std::ranges::sort(entries_, {}, [&](const Entry& entry) {
    return std::tuple(entry.label.serial, is_original(entry));
  });
  next_entry(state);  // Finds any fault in the name.
}

void CheckpointFolder::examine(const fs::path& file, const std::string& glob) try {
  Checkpoint header = store_.read(file, SafetensorsPart::metadata);
  if (const auto part = header.metadata.find(part_key); part != header.metadata.end()) {
    found_parts_[file.lexically_relative(path_).string()] = part->second;
    return;
  }
  CheckpointLabel label;
  label.persist({header, StateArchive::Direction::load});
  require(!label.run_id.empty() && label.serial < INT64_MAX / 2, "{} is not a checkpoint",
          file.string());
  entries_.push_back({file, label});
  parts_.insert(label.parts.begin(), label.parts.end());
} catch (const data::StoreError&) {
  throw;
} catch (const IoError&) {
  throw;
} catch (const Error& error) {
  if (matches_glob(glob, name_of(file)))
    unreadable_.push_back({file, error.what(), dynamic_cast<const UsageError*>(&error) == nullptr});
}

std::string CheckpointFolder::owner_suffix() const {
  return only_run_name_ ? fmt::format("-{}", as_file_name(*only_run_name_)) : "";
}

std::string CheckpointFolder::name_of(const fs::path& file) const {
  return without_compression(file.lexically_relative(path_));
}

CheckpointFolder::Entry CheckpointFolder::next_entry(const State& state) const {
  const fs::path file = path_ / (fill_placeholders(filename_, state) + suffix_);
  return {file,
          {.serial = entries_.empty() ? 1 : entries_.back().label.serial + 1,
           .name = name_of(file),
           .run_id = state.run_id,
           .run_name = state.run_name,
           .batch = state.timestamp.batch}};
}

std::string CheckpointFolder::filename_for_parts(const CheckpointLabel& label) const {
  const bool is_taken = std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.label.name == label.name; });
  return is_taken ? fmt::format("{}.{}{}", filename_, label.serial, suffix_) : filename_ + suffix_;
}

bool CheckpointFolder::is_to_resume_from(const Entry& entry) const {
  return (is_original(entry) || name_of(entry.path) == best_name_) &&
         only_run_name_.value_or(entry.label.run_name) == entry.label.run_name;
}

Checkpoint CheckpointFolder::read_whole(const fs::path& file, SpillFile* spill) {
  const SafetensorsPart how = spill != nullptr ? SafetensorsPart::mapped : SafetensorsPart::all;
  Checkpoint checkpoint = store_.read(file, how);
  merge_parts(
      checkpoint, file.string(),
      [&](const std::string& part) {
        require(store_.has(path_ / part), "{} is incomplete: {} is missing", file.string(), part);
        return store_.read(path_ / part, how);
      },
      spill);
  return checkpoint;
}

std::optional<CheckpointFolder::Found> CheckpointFolder::last_valid(SpillFile* spill) {
  for (const Unreadable& file : unreadable_)
    require<UsageError>(file.is_damaged, "autoresume: {}", file.reason);
  std::optional<Found> found;
  for (auto entry = entries_.end(); !found && entry != entries_.begin();) {
    --entry;
    if (!is_to_resume_from(*entry) || !entry->label.resumes) continue;
    try {
      found = {entry->path, read_whole(entry->path, spill)};
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error)) throw;  // An I/O failure does not show damage.
      unreadable_.push_back({entry->path, error.what(), true});
      for (const std::string& part : entry->label.parts) parts_.erase(part);  // Keep its parts too.
      entry = entries_.erase(entry);
    }
  }
  if (!found) {
    std::string reasons;
    for (const Unreadable& file : unreadable_) reasons += file.reason + '\n';
    require(reasons.empty(),
            "autoresume: {}No sound checkpoint is left in {}; empty it to start afresh", reasons,
            path_.string());
    for (const Entry& entry : entries_) {
      require<UsageError>(
          !is_to_resume_from(entry),
          "autoresume: the checkpoints in {} hold only weights, from which no run can resume",
          path_.string());
      if (!is_original(entry))
        inform("autoresume passes over {}, which was not saved there under that name",
               entry.path.string());
    }
    return std::nullopt;
  }
  for (const Unreadable& file : std::exchange(unreadable_, {})) {
    has_damaged_ = true;
    warn_of_failure([&] { store_.rename(file.path, file.path.string() + damaged_suffix); });
    warn("{}\nautoresume has renamed it to *{}, and falls back to {}", file.reason, damaged_suffix,
         found->path.filename().string());
  }
  return found;
}

void CheckpointFolder::check_nothing_is_ahead(const State& state) const {
  const auto refuse = [](const fs::path& file) {
    fail<UsageError>(
        "{} might be overwritten; set autoresume to go on from it, or save_overwrite, or name "
        "another save_folder",
        file.string());
  };
  const std::string glob = glob_for(filename_, state);
  for (const Entry& entry : entries_ | std::views::reverse) {
    if (entry.label.batch > state.timestamp.batch && matches_glob(glob, name_of(entry.path)))
      refuse(entry.path);
  }
  if (!unreadable_.empty()) refuse(unreadable_.front().path);
}

void CheckpointFolder::check_best_name_is_free(const Policy& policy) const {
  for (const Entry& entry : entries_) {
    require<UsageError>(
        !policy.metric || name_of(entry.path) != without_compression(policy.best_name) ||
            entry.label.run_id == policy.run_id,
        "{} is another run's best; give this one its own save_best_filename, or set save_overwrite",
        entry.path.string());
  }
}

void CheckpointFolder::add(const Entry& entry, const Checkpoint& checkpoint) {
  store_.write(entry.path, checkpoint);
  std::erase_if(entries_, [&](const Entry& other) { return other.path == entry.path; });
  entries_.push_back(entry);
  parts_.insert(entry.label.parts.begin(), entry.label.parts.end());
}

const CheckpointFolder::Entry* CheckpointFolder::best(const Policy& policy) const {
  const Entry* best = nullptr;
  double best_score = 0;
  for (const Entry& entry : entries_) {
    const CheckpointLabel& label = entry.label;
    if (!policy.metric || !label.score || label.run_id != policy.run_id ||
        label.score_name != policy.metric->key() || label.scored_since != policy.scored_since)
      continue;
    const bool is_same_and_linked =
        *label.score == best_score && name_of(entry.path) == without_compression(policy.best_name);
    if (best != nullptr && !policy.metric->is_better(*label.score, best_score) &&
        !is_same_and_linked)
      continue;
    best = &entry;
    best_score = *label.score;
  }
  return best;
}

void CheckpointFolder::link_best(const Policy& policy) {
  const std::string name = without_compression(policy.best_name);
  const Entry* found = best(policy);
  if (found == nullptr || name_of(found->path) == name) return;
  const fs::path original = found->path;
  Entry link{path_ / name, found->label};
  if (data::names_compressed_file(original)) link.path += original.extension();
  store_.copy(original, link.path);
  std::erase_if(entries_, [&](const Entry& other) {
    if (name_of(other.path) != name) return false;
    // It had another compression.
    if (other.path != link.path) warn_of_failure([&] { store_.remove(other.path); });
    return true;
  });
  entries_.insert(std::ranges::find(entries_, original, &Entry::path), link);
}

void CheckpointFolder::link_latest(const fs::path& file, const std::string& name) {
  const fs::path link = path_ / (without_compression(name) + suffix_);
  if (name.empty() || !can_link_ || link == file) return;
  try {
    store_.link(file, link);
  } catch (const data::StoreError&) {
    throw;  // The link that is there would soon point to a file that has been deleted.
  } catch (const Error& error) {
    warn("{}; autoresume does not need that link", error.what());
    can_link_ = false;
  }
}

void CheckpointFolder::prune(const Policy& policy) {
  link_best(policy);
  std::vector<Entry> own = entries_;
  std::erase_if(own, [&](const Entry& entry) {
    return entry.label.run_id != policy.run_id || !is_original(entry);
  });
  if (!own.empty() && policy.most_kept != 0) link_latest(own.back().path, policy.latest_name);
  // Diverged checkpoints are counted separately, so that they never push out the good ones.
  std::map<bool, int64_t> newer;
  for (const Entry& old : own | std::views::reverse) {
    const bool is_spare =
        policy.most_kept >= 0 && newer[old.label.has_diverged]++ >= policy.most_kept;
    if (!is_spare || old.label.is_permanent) continue;
    warn_of_failure([&] { store_.remove(old.path); });
    std::erase_if(entries_, [&](const Entry& entry) { return entry.path == old.path; });
  }
  remove_spare_parts();
}

void CheckpointFolder::remove_stray_parts(const std::string& run_id) {
  // If a checkpoint is damaged, keep all parts: someone may need them to repair it.
  for (const auto& [name, label] : std::exchange(found_parts_, {})) {
    if (!has_damaged_ && !parts_.contains(name) && label.ends_with(run_id))
      warn_of_failure([&] { store_.remove(path_ / name); });
  }
}

const CheckpointLabel* CheckpointFolder::last_of(const std::string& run_id) const {
  for (const Entry& entry : entries_ | std::views::reverse) {
    if (entry.label.run_id == run_id && is_original(entry)) return &entry.label;
  }
  return nullptr;
}

// The parts of the best checkpoint's copy are kept too.
void CheckpointFolder::remove_spare_parts() {
  std::set<std::string> needed;
  for (const Entry& entry : entries_)
    needed.insert(entry.label.parts.begin(), entry.label.parts.end());
  for (const std::string& part : std::exchange(parts_, needed)) {
    if (!needed.contains(part)) warn_of_failure([&] { store_.remove(path_ / part); });
  }
}

}  // namespace stretto
