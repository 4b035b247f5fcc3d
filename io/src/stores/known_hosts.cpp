#include "stores/known_hosts.h"

#include <fnmatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/digests.h"

namespace stretto::data {
namespace {

/// As those files name it: HOST for the usual port, and else [HOST]:PORT.
std::string known_name(const std::string& server) {
  const size_t colon = server.ends_with(']') ? std::string::npos : server.rfind(':');
  std::string host = lowercase(server.substr(0, colon));
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  const std::string port = colon == std::string::npos ? "22" : server.substr(colon + 1);
  return port == "22" ? host : fmt::format("[{}]:{}", host, port);
}

bool is_among_hosts(const std::string& name, const std::string& hosts) {
  if (const std::vector<std::string> parts = split(hosts, '|'); hosts.starts_with("|1|"))
    return parts.size() == 4 && hmac("sha1", from_base64(parts[2]), name) == from_base64(parts[3]);
  bool is_named = false;
  for (const std::string& pattern : split(lowercase(hosts), ',')) {
    const bool is_exception = pattern.starts_with('!');
    std::string glob;
    for (const char letter : pattern.substr(is_exception ? 1 : 0))
      glob.append(letter == '[' ? "\\" : "").push_back(letter);
    if (fnmatch(glob.c_str(), name.c_str(), 0) != 0) continue;
    if (is_exception) return false;
    is_named = true;
  }
  return is_named;
}

std::string lines_for_host(const std::string& name, const std::vector<std::string>& files) {
  std::vector<std::pair<std::string, std::string>> keys;
  std::set<std::string> revoked;
  for (const std::string& file : files) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file, ignored)) continue;
    const std::string text = read_file(file, 1 << 26);
    for (const std::string& line : split(without_byte_order_mark(text, file), '\n')) {
      std::istringstream words(line);
      std::string marker;
      std::string hosts;
      std::string type;
      std::string key;
      if (trimmed(line).starts_with('@')) words >> marker;
      if (!(words >> hosts >> type >> key) || hosts.starts_with('#') ||
          !is_among_hosts(name, hosts))
        continue;
      if (marker == "@revoked") revoked.insert(key);
      if (marker.empty()) keys.emplace_back(type, key);
    }
  }
  // The first decides what the server is asked for, and RSA is the likeliest to be refused.
  std::ranges::stable_sort(keys, {}, [](const auto& entry) {
    return entry.first == "ssh-ed25519" ? 0 : entry.first.starts_with("ecdsa-") ? 1 : 2;
  });
  std::string lines;
  for (const auto& [type, key] : keys) {
    if (!revoked.contains(key)) lines += fmt::format("{} {} {}\n", name, type, key);
  }
  return lines;
}

int file_in_memory(const std::string& text) {
  const int descriptor = memfd_create("known_hosts", MFD_CLOEXEC);
  if (descriptor >= 0 && ::write(descriptor, text.data(), text.size()) == std::ssize(text))
    return descriptor;
  close(descriptor);
  fail("cannot keep a server's keys in memory");
}

}  // namespace

KnownHost::KnownHost(const std::string& server, const std::vector<std::string>& files)
    : descriptor_(file_in_memory(lines_for_host(known_name(server), files))) {}

KnownHost::~KnownHost() { close(descriptor_); }

}  // namespace stretto::data
