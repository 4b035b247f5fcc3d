#include "core/check.h"
#include "core/text.h"
#include "text/label_kinds.h"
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

RecordSource conll_records(const std::filesystem::path& file, const TextEncoding& encoding) {
  return {[=](const RecordSource::Visit& visit) {
    TextReader reader(file, encoding);
    Text sentence;
    int64_t start = 0;
    size_t columns = 0;
    const auto end_sentence = [&] {
      if (!sentence.text.empty()) visit(std::exchange(sentence, {}), start);
    };
    std::string line;
    for (int64_t number = 1; reader.next_line(line); ++number) {
      const bool has_tabs = line.find('\t') != std::string::npos;
      std::vector<std::string> cells = split(line, has_tabs ? '\t' : ' ');
      for (std::string& cell : cells) cell = cell_trimmed(cell);
      std::erase(cells, "");
      if (cells.empty() || cells[0] == "-DOCSTART-") {
        end_sentence();
        continue;
      }
      if (columns == 0) columns = std::max<size_t>(cells.size(), 2);
      require<UsageError>(
          cells.size() == columns,
          "{}:{}: the line has {} columns, not {}; each needs a word first and its tag last",
          file.string(), number, cells.size(), columns);
      if (sentence.text.empty()) start = number;
      sentence.text += marked_list({cells.front()});
      sentence.label += marked_list({cells.back()});
    }
    end_sentence();
  }};
}

}  // namespace stretto::data
