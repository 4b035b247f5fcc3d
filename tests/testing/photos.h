#pragma once

#include "core/check.h"
#include "core/files.h"
#include "testing/files.h"
#include "testing/golden.h"

namespace stretto::testing {

inline std::string image_bytes(const std::string& name) {
  return read_file(golden_path("images/" + name), 1 << 20);
}

/// "train" and "val" in `folder`, each with `count` copies of one image as "cat" and of another as
/// "dog".
inline void write_photos(const TempDir& directory, const std::string& folder, int count) {
  for (const char* split : {"train", "val"}) {
    for (int i = 0; i < count; ++i) {
      directory.write(fmt::format("{}/{}/cat/{}.jpg", folder, split, i), image_bytes("large.jpg"));
      directory.write(fmt::format("{}/{}/dog/{}.png", folder, split, i),
                      image_bytes("one_bit.png"));
    }
  }
}

}  // namespace stretto::testing
