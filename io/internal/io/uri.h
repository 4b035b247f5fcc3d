#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/files.h"
#include "core/text.h"

namespace stretto::data {

inline bool is_uri(std::string_view text) { return text.find("://") != std::string_view::npos; }

/// Of a plain path or a file URI.
inline std::optional<std::filesystem::path> local_path_of(const std::string& uri) {
  if (!is_uri(uri)) return expand_home(uri);
  if (lowercase(uri).starts_with("file://")) return uri.substr(7);
  return std::nullopt;
}

/// Whether `name` is a relative path that stays below its directory.
inline bool is_safe_name(std::string_view name) {
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  const auto is_no_step = [](const std::string& step) {
    return step.empty() || step == "." || step == "..";
  };
  return !name.empty() && !name.ends_with('/') && std::ranges::none_of(name, is_control) &&
         std::ranges::none_of(split(name, '/'), is_no_step);
}

/// All but the unreserved characters as %XX, and in a path but the slashes too.
inline std::string url_encoded(std::string_view text, bool is_path = true) {
  constexpr std::string_view reserved = "/ !\"#$&'()*+,:;<=>?@[\\]^`{|}";
  return percent_encoded(text, reserved.substr(is_path ? 1 : 0));
}

/// A URI without what may be secret: its password or token, its query and its fragment. The user
/// of an sftp URI stays. Any other text comes back as it is.
std::string without_secrets(std::string_view text);

/// For a path that only the file system can serve, where a URI would become a folder named "s3:".
/// The UsageError starts with `what`.
void require_path(std::string_view what, std::string_view path);

/// The URI of a name below a folder's, with any query kept at the end.
std::string uri_below(const std::string& uri, const std::string& name);

}  // namespace stretto::data
