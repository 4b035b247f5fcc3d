#include "text/records.h"

namespace stretto::data {

RecordSource plain_records(const std::filesystem::path& file, const TextEncoding& encoding) {
  return {[=](const RecordSource::Visit& visit) {
    TextReader reader(file, encoding);
    std::string line;
    for (int64_t number = 1; reader.next_line(line); ++number) {
      const Text text{.text = cell_trimmed(line), .is_running = true};
      if (!text.text.empty()) visit(text, number);
    }
  }};
}

}  // namespace stretto::data
