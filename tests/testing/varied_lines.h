#pragma once

#include <zlib.h>

#include <functional>

#include "data/text/decoding.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/tokenizer.h"
#include "testing/checks.h"
#include "testing/golden.h"

namespace stretto::testing {

/// tests/oracles/make_tokens.py makes the same.
inline Strings varied_lines(const json& golden) {
  const auto phrases = golden["phrases"].get<Strings>();
  const auto ranges = golden["ranges"].get<std::vector<std::pair<int64_t, int64_t>>>();
  const Integers draws = label_pattern({400'000}, 0, 1 << 24).to_vector<int64_t>();
  size_t drawn = 0;
  const auto below = [&](int64_t limit) { return draws[drawn++ % draws.size()] % limit; };
  Strings lines(10'000);
  for (std::string& line : lines) {
    for (int64_t parts = below(12); parts > 0; --parts) {
      if (below(2) == 1) {
        line += phrases[below(std::ssize(phrases))];
      } else {
        const auto [low, high] = ranges[below(std::ssize(ranges))];
        for (int64_t letters = below(5); letters > 0; --letters)
          data::append_utf8(static_cast<char32_t>(low + below(high - low)), line);
      }
      if (below(3) != 0) line += ' ';
    }
  }
  return lines;
}

/// The first line of each hundred whose results do not have the checksum that Hugging Face's have.
inline Integers differing_lines(const std::function<std::string(const std::string&)>& result_of,
                                const Strings& lines, const json& checksums) {
  Integers differing;
  for (int64_t first = 0; const json& checksum : checksums) {
    std::string text;
    for (int64_t line = first; line < first + 100; ++line) text += result_of(lines.at(line)) + '\n';
    if (crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()) !=
        checksum.get<uint64_t>())
      differing.push_back(first);
    first += 100;
  }
  return differing;
}

/// The same for their ids.
inline Integers differing_lines(const data::Tokenizer& tokenizer, const Strings& lines,
                                const json& checksums) {
  const auto ids_of = [&](const std::string& line) {
    std::string ids;
    for (const int64_t id : tokenizer.encode(line)) ids.append(std::to_string(id) + ' ');
    return ids;
  };
  return differing_lines(ids_of, lines, checksums);
}

}  // namespace stretto::testing
