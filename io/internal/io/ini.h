#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace stretto::data {

/// Names are in lower case. One that is indented below `s3 =` is "s3.name".
using IniSection = std::map<std::string, std::string>;

/// Another program's settings, by section. A file that is not there has none, and a malformed line
/// is a UsageError that does not quote it.
std::map<std::string, IniSection> read_ini(const std::filesystem::path& path);

}  // namespace stretto::data
