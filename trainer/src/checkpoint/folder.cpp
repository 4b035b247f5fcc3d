#include "checkpoint/folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "placeholders.h"
#include "support/check.h"
#include "support/compression.h"
#include "support/files.h"
#include "support/text.h"

namespace stretto {
namespace fs = std::filesystem;
namespace {

constexpr const char* best_name = "best.safetensors";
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

bool is_best_link(const fs::path& file) {
  return without_compression(file.filename()) == best_name;
}

}  // namespace

CheckpointFolder::CheckpointFolder(fs::path path, const TrainerOptions& options, const State& state)
    : path_(std::move(path)),
      suffix_(compression_suffix(options)),
      filename_(without_compression(options.save_filename)),
      glob_(glob_for(filename_, state)),
      latest_name_(without_compression(fill_placeholders(options.save_latest_filename, state))),
      most_kept_(options.save_num_checkpoints_to_keep) {
  file_for(state);
  scan(path_, std::ranges::count(filename_, '/'));
  // Runs that are told apart by their files' names may share a folder.
  if (filename_.find("{run_name}") != std::string::npos)
    std::erase_if(entries_, [&](const Entry& entry) { return !has_our_pattern(entry.path); });
  std::ranges::sort(entries_, {}, [&](const Entry& entry) {
    return std::tuple(entry.label.serial, entry.label.batch, has_our_pattern(entry.path));
  });
}

void CheckpointFolder::scan(const fs::path& directory, int64_t depth) {
  std::error_code ignored;
  for (const fs::directory_entry& item : fs::directory_iterator(directory, ignored)) {
    const fs::path& file = item.path();
    if (item.is_symlink(ignored) || file.filename().string().starts_with('.')) continue;
    if (depth > 0 && item.is_directory(ignored)) scan(file, depth - 1);
    if (is_partial(file)) fs::remove(file, ignored);
    if (!item.is_regular_file(ignored) || is_partial(file) || file.extension() == damaged_suffix)
      continue;
    try {
      Checkpoint header = read_checkpoint(file, file.string(), SafetensorsPart::metadata);
      CheckpointLabel label;
      label.persist({header, StateArchive::Direction::load});
      require(!label.run_id.empty() && label.serial < INT64_MAX / 2, "{} is not a checkpoint",
              file.string());
      entries_.push_back({file, label});
    } catch (const Error& error) {
      if (has_our_pattern(file))
        unreadable_.push_back(
            {file, error.what(), dynamic_cast<const UsageError*>(&error) == nullptr});
    }
  }
}

bool CheckpointFolder::has_our_pattern(const fs::path& file) const {
  return fnmatch(glob_.c_str(), without_compression(file.lexically_relative(path_)).c_str(),
                 FNM_PATHNAME) == 0;
}

fs::path CheckpointFolder::file_for(const State& state) const {
  return path_ / (fill_placeholders(filename_, state) + suffix_);
}

std::optional<CheckpointFolder::Found> CheckpointFolder::last_sound() {
  for (const Unreadable& file : unreadable_)
    require<UsageError>(file.is_damaged, "autoresume: {}", file.reason);
  std::optional<Found> found;
  for (auto entry = entries_.end(); !found && entry != entries_.begin();) {
    if (!(--entry)->label.resumes) continue;
    try {
      found = {entry->path, read_checkpoint(entry->path, entry->path.string())};
    } catch (const Error& error) {
      if (typeid(error) != typeid(Error)) throw;  // It may be sound.
      unreadable_.push_back({entry->path, error.what(), true});
      entry = entries_.erase(entry);
    }
  }
  if (!found) {
    if (!unreadable_.empty()) {
      fail("autoresume: {}\nNo sound checkpoint is left in {}; empty it to start afresh",
           unreadable_.front().reason, path_.string());
    }
    require<UsageError>(
        entries_.empty(),
        "autoresume: the checkpoints in {} hold only weights, from which no run can resume",
        path_.string());
    return std::nullopt;
  }
  for (const Unreadable& file : std::exchange(unreadable_, {})) {
    std::error_code ignored;
    fs::rename(file.path, file.path.string() + damaged_suffix, ignored);
    warn("{}\nautoresume has renamed it to *{}, and falls back to {}", file.reason, damaged_suffix,
         found->path.filename().string());
  }
  return found;
}

void CheckpointFolder::check_nothing_is_ahead(int64_t batch) const {
  const auto refuse = [](const fs::path& file) {
    fail<UsageError>(
        "{} might be overwritten; set autoresume to go on from it, or save_overwrite, or name "
        "another save_folder",
        file.string());
  };
  for (const Entry& entry : entries_ | std::views::reverse) {
    if (entry.label.batch > batch && has_our_pattern(entry.path)) refuse(entry.path);
  }
  if (!unreadable_.empty()) refuse(unreadable_.front().path);
}

void CheckpointFolder::add(const Entry& entry, const Checkpoint& checkpoint) {
  write_checkpoint(entry.path, checkpoint);
  std::erase_if(entries_, [&](const Entry& other) { return other.path == entry.path; });
  entries_.push_back(entry);
}

const CheckpointFolder::Entry* CheckpointFolder::best(const Policy& policy) const {
  const Entry* best = nullptr;
  double best_score = 0;
  for (const Entry& entry : entries_) {
    const CheckpointLabel& label = entry.label;
    if (!policy.metric || !label.score || label.run_id != policy.run_id ||
        label.score_name != policy.metric->key())
      continue;
    const bool is_same_and_linked = *label.score == best_score && is_best_link(entry.path);
    if (best != nullptr && !policy.metric->is_better(*label.score, best_score) &&
        !is_same_and_linked)
      continue;
    best = &entry;
    best_score = *label.score;
  }
  return best;
}

/// A second name for the file, so that it outlasts the first.
void CheckpointFolder::link_best(const Entry& entry) {
  Entry link{path_ / best_name, entry.label};
  if (data::names_compressed_file(entry.path)) link.path += entry.path.extension();
  replace_atomically(link.path, [&](const fs::path& partial) {
    std::error_code error;
    fs::create_hard_link(entry.path, partial, error);
    if (error) fs::copy_file(entry.path, partial);
    sync_path(partial);
  });
  sync_path(path_);
  const fs::path original = entry.path;
  std::erase_if(entries_, [&](const Entry& other) {
    std::error_code ignored;
    if (is_best_link(other.path) && other.path != link.path) fs::remove(other.path, ignored);
    return is_best_link(other.path);
  });
  entries_.insert(std::ranges::find(entries_, original, &Entry::path), link);
}

void CheckpointFolder::link_latest(const fs::path& file) {
  const fs::path link = path_ / (latest_name_ + suffix_);
  if (latest_name_.empty() || link == file) return;
  try {
    replace_atomically(link, [&](const fs::path& partial) {
      fs::create_symlink(file.lexically_relative(path_), partial);
    });
  } catch (const Error& error) {
    warn("{}; autoresume does not need that link", error.what());
    latest_name_.clear();
  }
}

void CheckpointFolder::tidy(const Policy& policy) {
  if (const Entry* entry = best(policy); entry != nullptr && !is_best_link(entry->path))
    link_best(*entry);
  std::vector<fs::path> own;
  for (const Entry& entry : entries_) {
    if (entry.label.run_id == policy.run_id && has_our_pattern(entry.path))
      own.push_back(entry.path);
  }
  if (!own.empty() && most_kept_ != 0) link_latest(own.back());
  if (most_kept_ < 0) return;
  for (int64_t i = 0; i < std::ssize(own) - most_kept_; ++i) {
    std::error_code error;
    fs::remove(own[i], error);
    if (error) warn("cannot delete the old checkpoint {}: {}", own[i].string(), error.message());
    std::erase_if(entries_, [&](const Entry& entry) { return entry.path == own[i]; });
  }
}

}  // namespace stretto
