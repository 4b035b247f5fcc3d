#pragma once

#include "stretto/io/object_store.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {

inline std::string noise_of(size_t bytes) {
  std::string text(bytes, '\0');
  uint64_t state = bytes;
  for (char& byte : text)
    byte = static_cast<char>((state = state * 6364136223846793005U + 1) >> 56U);
  return text;
}

/// What every store that can be written must do. `uri` has nothing below it.
inline void check_store(const std::string& uri) {
  INFO(uri);
  const data::ObjectStore store(uri, {.part_bytes = 5 << 20});
  CHECK(store.list().empty());
  CHECK(!store.size("absent"));
  CHECK_REFUSED(store.read("absent", 9), "absent");
  store.remove("absent");

  const std::string odd = "dossier é/a b+c&d=e%20#?'\"~.txt";
  const std::string large = noise_of((11 << 20) + 1);
  store.write(odd, "old");
  store.write(odd, "newer");
  store.write("empty", "");
  const TempDir directory;
  store.upload("large", directory.write("large", large));
  CHECK((store.list() ==
         std::vector<data::StoredObject>{{odd, 5}, {"empty", 0}, {"large", std::ssize(large)}}));
  CHECK((store.size(odd) == 5 && store.size("empty") == 0));
  CHECK((store.read(odd, 5) == "newer" && store.read("empty", 0).empty()));
  CHECK(data::ObjectStore(uri + "/" + odd).read("", 5) == "newer");
  store.download("large", directory / "back");
  CHECK((directory.read("back") == large));
  CHECK_FAILS(store.read("large", 1000), "longer than 1000");
  int pieces = 0;
  store.read("large", [&](std::string_view, int64_t size) {
    return ++pieces < 2 && size == std::ssize(large);
  });
  CHECK(pieces == 2);

  CHECK_REFUSED(store.write("../outside", ""), "stays within");
  for (const std::string& name : Strings{odd, "empty", "large"}) store.remove(name);
  CHECK(store.list().empty());
}

}  // namespace stretto::testing
