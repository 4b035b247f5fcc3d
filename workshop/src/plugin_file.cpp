#include "plugin_file.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "stretto/kernels/plugin.h"

namespace stretto::kernels {
namespace {

constexpr int64_t largest_plugin = int64_t{1} << 30;

/// What STRETTO_PLUGIN leaves in a file. Every later release keeps the first two fields.
struct Stamp {
  std::string release;
  std::string interface;
  std::string standard_library;
  std::string entry;

  std::string versions() const {
    return on_one_line(
        fmt::format("Stretto {} (kernel interface {}, {})", release, interface, standard_library));
  }
};

std::vector<Stamp> stamps_in(std::string_view content) {
  constexpr std::string_view mark = "\1stretto plug-in ";
  constexpr size_t longest = 300;
  std::vector<Stamp> stamps;
  for (size_t at = content.find(mark); at != std::string_view::npos;
       at = content.find(mark, at + 1)) {
    const std::string_view rest = content.substr(at + mark.size(), longest);
    std::vector<std::string> fields = split(rest.substr(0, rest.find('\0')), ' ');
    if (fields.size() < 2) continue;  // This function's own mark, in a program or the library.
    fields.resize(4);
    // Debugging information may repeat one.
    if (std::ranges::count(stamps, fields[3], &Stamp::entry) == 0)
      stamps.push_back({fields[0], fields[1], fields[2], fields[3]});
  }
  return stamps;
}

/// The loader would map what is missing, and the process would die on touching it.
bool is_truncated(std::string_view content) {
  ElfW(Ehdr) header{};
  if (content.size() < sizeof(header)) return true;
  std::memcpy(&header, content.data(), sizeof(header));
  const auto holds = [&](uint64_t offset, uint64_t bytes) {
    return offset <= content.size() && bytes <= content.size() - offset;
  };
  if (!holds(header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr)))) return true;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    std::memcpy(&segment, content.data() + header.e_phoff + i * sizeof(segment), sizeof(segment));
    if (!holds(segment.p_offset, segment.p_filesz)) return true;
  }
  return false;
}

constexpr const char* how_to_be_a_host =
    "a program that loads plug-ins must link Stretto's shared library, or be made by "
    "stretto_add_standalone";

/// If not, it has brought a second Stretto, in whose tables its kernels would go unseen.
bool calls_this_stretto(void* library) {
  constexpr const char* symbol = "_ZN7stretto12kernel_tableENS_10DeviceTypeE";
  void* bound = dlsym(RTLD_DEFAULT, symbol);
  if (bound == nullptr) bound = dlsym(library, symbol);
  return bound == reinterpret_cast<void*>(&kernel_table);
}

std::vector<Stamp> compatible_stamps(const std::filesystem::path& file) {
  const std::string own =
      Stamp{STRETTO_VERSION, STRETTO_KERNELS_VERSION, STRETTO_STANDARD_LIBRARY, {}}.versions();
  std::error_code ignored;
  require(std::filesystem::is_regular_file(file, ignored),
          "{}; a plug-in is a file that was built for {}",
          std::filesystem::exists(file, ignored) ? "it is not a file" : "there is no such file",
          own);
  const std::string content = read_file(file, largest_plugin);
  require(content.starts_with(ELFMAG),
          "it is not a shared object; compile it, with stretto_add_plugin in CMake, for {}", own);
  require(!is_truncated(content), "the file is truncated");
  std::vector<Stamp> stamps = stamps_in(content);
  require(!stamps.empty(), "it has no STRETTO_PLUGIN line, and so no version; this is {}", own);
  for (const Stamp& stamp : stamps) {
    require(stamp.versions() == own, "it was built for {}, but this is {}; build it again",
            stamp.versions(), own);
  }
  return stamps;
}

}  // namespace

std::vector<void (*)(Plugin&)> load_entries(const std::filesystem::path& file) {
  // Absolute, or the loader would search for a bare name elsewhere.
  const std::filesystem::path path =
      std::filesystem::absolute(expand_home(file.empty() ? "." : file));
  const std::vector<Stamp> stamps = compatible_stamps(path);
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) {
    const std::string reason = dlerror();
    const bool lacks_ours = reason.find("undefined symbol") != std::string::npos &&
                            reason.find("7stretto") != std::string::npos;
    require(!lacks_ours, "{}; {}", reason, how_to_be_a_host);
    fail("{}", reason);
  }
  require(calls_this_stretto(library), "it links a Stretto of its own; {}", how_to_be_a_host);
  std::vector<void (*)(Plugin&)> entries;
  for (const Stamp& stamp : stamps) {
    void* entry = dlsym(library, ("stretto_plugin_" + stamp.entry).c_str());
    require(entry != nullptr, "it does not export stretto_plugin_{}", on_one_line(stamp.entry));
    entries.push_back(reinterpret_cast<void (*)(Plugin&)>(entry));
  }
  return entries;
}

}  // namespace stretto::kernels
