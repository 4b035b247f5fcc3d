#include "io/uri.h"

#include "core/check.h"
#include "io/http.h"

namespace stretto::data {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool is_scheme(std::string_view word) {
  return !word.empty() &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-._") == nowhere;
}

/// The place of the "@" before the host, in what follows "://".
size_t end_of_user(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  if (const size_t at = authority.rfind('@'); at != nowhere) return at;
  // What follows a colon is a port, or else a password with a character in it that should have
  // been escaped.
  const size_t colon = authority.rfind(':');
  const bool is_cut_password =
      colon != nowhere && !authority.ends_with(']') &&
      (authority.ends_with(':') || authority.find_first_not_of("0123456789", colon + 1) != nowhere);
  return is_cut_password ? rest.rfind('@') : nowhere;
}

}  // namespace

std::string without_secrets(std::string_view text) {
  const size_t mark = text.find("://");
  const std::string scheme = mark == nowhere ? "" : lowercase(text.substr(0, mark));
  if (!is_scheme(scheme) || scheme == "file") return std::string(text);
  std::string shown(text.substr(0, mark + 3));
  std::string_view rest = text.substr(mark + 3);
  if (const size_t at = end_of_user(rest); at != nowhere) {
    if (scheme == "sftp") shown.append(rest.substr(0, std::min(at, rest.find(':')))).append("@");
    rest.remove_prefix(at + 1);
  }
  // These take their paths literally, so only what looks like a query's value can be a token.
  const bool is_literal = scheme == "s3" || scheme == "gs" || scheme == "azure" || scheme == "sftp";
  const size_t end = !is_literal                                 ? rest.find_first_of("?#")
                     : rest.find('=', rest.find('?')) != nowhere ? rest.find('?')
                                                                 : nowhere;
  return shown.append(rest.substr(0, end));
}

void require_path(std::string_view what, std::string_view path) {
  require<UsageError>(!is_uri(path), "{} must be a path on this machine, and {} is a URI", what,
                      on_one_line(without_secrets(path)));
}

std::string uri_below(const std::string& uri, const std::string& name) {
  if (name.empty()) return uri;
  const bool is_url = is_http_url(lowercase(uri));
  const size_t query = is_url ? std::min(uri.find_first_of("?#"), uri.size()) : uri.size();
  const std::string start = uri.substr(0, query);
  return fmt::format("{}{}{}{}", start, start.ends_with('/') ? "" : "/",
                     is_url ? url_encoded(name) : name, uri.substr(query));
}

}  // namespace stretto::data
