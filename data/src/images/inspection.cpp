#include "images/inspection.h"

#include <sys/stat.h>

#include <atomic>
#include <future>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "data/sample_digests.h"
#include "images/image_file.h"
#include "images/index_cache.h"
#include "stretto/runtime/devices.h"

namespace stretto::data {
namespace {

/// Archivers and copiers restore the time of modification, but cannot set that of the last change.
std::string stamp_of(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "none";
  return fmt::format("{}/{}.{}/{}.{}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// Zero if it cannot be read, which whoever decodes it will report.
uint64_t digest_of_image(const std::filesystem::path& file) try {
  return digest_of_file(file);
} catch (const Error&) {
  return 0;
}

std::string fault_in(const std::filesystem::path& file, int64_t max_pixels) try {
  read_view(file, {.max_pixels = max_pixels, .may_reduce = true},
            [](Size2d size) { return crop_then_resize({.size = size}, 1); });
  return {};
} catch (const OutOfMemory&) {
  throw;
} catch (const UsageError&) {
  throw;
} catch (const Error& error) {
  return error.what();
}

}  // namespace

Inspection inspect_images(const ImageListing& listing, bool needs_digests,
                          const ImageFolderOptions& options) {
  const size_t count = listing.files.size();
  Inspection found{std::vector<uint64_t>(count), std::vector<std::string>(count)};
  if (!needs_digests && !options.skip_corrupt) return found;
  const IndexCache cache(listing.root, options.index_cache);
  IndexCache::Facts known = cache.load();
  if (known.empty() && (options.skip_corrupt || count >= 10'000)) {
    inform("{}: {}", on_one_line(listing.root.string()),
           options.skip_corrupt ? fmt::format("trying all {} images, for skip_corrupt", count)
                                : fmt::format("reading all {} images, to hold some out", count));
  }
  std::vector<FileFacts*> facts;
  facts.reserve(count);
  for (const std::string& file : listing.files) facts.push_back(&known[file]);

  std::atomic<bool> has_news = false;
  const auto inspect = [&](size_t i) {
    const std::filesystem::path file = listing.root / listing.files[i];
    FileFacts own = *facts[i];
    if (const std::string stamp = stamp_of(file); stamp != own.stamp) own = {stamp};
    if (needs_digests && own.digest == 0) own.digest = digest_of_image(file);
    if (options.skip_corrupt &&
        (own.decoded_within == 0 || own.decoded_within > options.max_pixels)) {
      found.faults[i] = fault_in(file, options.max_pixels);
      if (found.faults[i].empty()) own.decoded_within = options.max_pixels;
    }
    found.digests[i] = own.digest;
    if (std::exchange(*facts[i], own) != own) has_news = true;
  };
  const size_t threads = num_threads();
  std::vector<std::future<void>> shares;
  shares.reserve(threads);
  for (size_t first = 0; first < threads; ++first) {
    shares.push_back(std::async(std::launch::async, [&, first] {
      for (size_t i = first; i < count; i += threads) inspect(i);
    }));
  }
  for (std::future<void>& share : shares) share.get();
  if (has_news) cache.save(known);
  return found;
}

}  // namespace stretto::data
