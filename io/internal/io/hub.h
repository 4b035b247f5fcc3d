#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "io/http.h"

namespace stretto::data {

/// Whether `path` is "owner/model", perhaps with "@revision", and cannot be meant as a path here.
bool names_hub_model(const std::string& path);

/// One revision of a model on the Hugging Face hub, in the cache that its own client uses.
class HubModel {
 public:
  /// Asks which commit the revision is now. Offline, or if the hub cannot be reached, it takes the
  /// one in the cache.
  explicit HubModel(const std::string& name);

  const std::string& commit() const { return commit_; }
  /// Where the files appear.
  std::filesystem::path folder() const { return cache_ / "snapshots" / commit_; }
  /// Downloads a file, unless it is there already. Returns whether the model has it.
  bool fetch(const std::string& file);

 private:
  struct Remote;

  std::string url_of(const std::string& revision, const std::string& file) const;
  /// Follows redirects, and sends the token only to the hub itself.
  HttpReply send(HttpRequest request, bool leaves_hub);
  Remote look_up(const std::string& revision, const std::string& file);
  void download(const std::string& file, const Remote& remote, const std::filesystem::path& blob);

  std::string repository_;
  std::string commit_;
  std::filesystem::path cache_;
  std::optional<HttpClient> client_;  // None while offline.
};

}  // namespace stretto::data
