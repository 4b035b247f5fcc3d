#include "onednn/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>

namespace stretto::cpu::onednn {
namespace {

struct LoadedObject {
  uintptr_t wanted = 0;
  uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments{};
};

LoadedObject object_holding(const void* address) {
  LoadedObject found{.wanted = reinterpret_cast<uintptr_t>(address)};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        LoadedObject& object = *static_cast<LoadedObject*>(data);
        const std::span segments(info->dlpi_phdr, info->dlpi_phnum);
        const auto holds = [&](const Elf64_Phdr& segment) {
          return segment.p_type == PT_LOAD &&
                 object.wanted - info->dlpi_addr - segment.p_vaddr < segment.p_memsz;
        };
        if (std::ranges::none_of(segments, holds)) return 0;
        object.base = info->dlpi_addr;
        object.segments = segments;
        return 1;
      },
      &found);
  return found;
}

}  // namespace

Imports::Imports(const void* address) {
  const LoadedObject object = object_holding(address);
  std::map<int64_t, uint64_t> tags;
  for (const Elf64_Phdr& segment : object.segments) {
    const uintptr_t start = object.base + segment.p_vaddr;
    if (segment.p_type == PT_GNU_RELRO) {
      const uintptr_t page = sysconf(_SC_PAGESIZE);
      protected_pages_ = std::bit_cast<char*>(start / page * page);
      protected_bytes_ = ((start + segment.p_memsz) / page - start / page) * page;
    }
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = std::bit_cast<const Elf64_Dyn*>(start); entry->d_tag != DT_NULL;
         ++entry)
      tags[entry->d_tag] = entry->d_un.d_val;
  }
  // Some loaders have added the base already.
  const auto table = [&](int64_t tag) {
    return tags[tag] + (tags[tag] < object.base ? object.base : 0);
  };
  const auto* symbols = std::bit_cast<const Elf64_Sym*>(table(DT_SYMTAB));
  const auto* names = std::bit_cast<const char*>(table(DT_STRTAB));
  for (const auto& [start, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    const std::span relocations(std::bit_cast<const Elf64_Rela*>(table(start)),
                                tags[bytes] / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const uint64_t symbol = ELF64_R_SYM(relocation.r_info);
      if (symbol == STN_UNDEF || symbols[symbol].st_shndx != SHN_UNDEF ||
          ELF64_ST_TYPE(symbols[symbol].st_info) != STT_FUNC)
        continue;
      slots_.emplace(names + symbols[symbol].st_name,
                     std::bit_cast<void**>(object.base + relocation.r_offset));
    }
  }
}

bool Imports::redirect(const std::map<std::string, void*>& replacements) const {
  if (mprotect(protected_pages_, protected_bytes_, PROT_READ | PROT_WRITE) != 0) return false;
  for (const auto& [name, slot] : slots_) {
    if (replacements.contains(name)) std::atomic_ref(*slot).store(replacements.at(name));
  }
  mprotect(protected_pages_, protected_bytes_, PROT_READ);
  return true;
}

}  // namespace stretto::cpu::onednn
