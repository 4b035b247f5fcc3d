// Built as libcuda.so.1, it lets cuDNN "load" the kernels that it has compiled on a machine with no
// driver. If STRETTO_CUBIN_DIR is set, each is saved there.

#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

int loaded = 0;

void save(const void* code, const std::filesystem::path& folder) {
  const auto* header = static_cast<const Elf64_Ehdr*>(code);
  const uint64_t size = std::max(header->e_shoff + uint64_t{header->e_shnum} * header->e_shentsize,
                                 header->e_phoff + uint64_t{header->e_phnum} * header->e_phentsize);
  std::ofstream(folder / (std::to_string(loaded) + ".cubin"), std::ios::binary)
      .write(static_cast<const char*>(code), static_cast<std::streamsize>(size));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
#pragma GCC visibility push(default)
extern "C" {

int cuLibraryLoadData(void** library, const void* code) {
  ++loaded;
  if (const char* folder = std::getenv("STRETTO_CUBIN_DIR")) save(code, folder);
  *library = &loaded;
  return 0;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = &loaded;
  return 0;
}

int cuLibraryUnload() { return 0; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
