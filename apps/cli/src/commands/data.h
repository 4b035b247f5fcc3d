#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stretto/data/mds.h"
#include "trainer/terminal.h"

namespace stretto::recipes::commands {

struct ConvertArguments {
  std::string kind{};
  std::string source{};
  std::string out{};
  std::string split = "train";
  std::string labels{};
  std::string encoding{};
  std::vector<std::string> columns{};
  std::string compression{};
  std::vector<std::string> hashes = data::MDSWriterOptions().hashes;
  std::string size_limit = "64mb";
  bool keep_order = false;
  bool skip_corrupt = false;
};

struct TokenizeArguments {
  std::string model{};
  std::string source{};
  std::string out{};
  std::string split = "train";
  double val_fraction = 0;
  int64_t max_seq_len = 1024;
};

// Each returns a line of JSON.
std::string tokenize_data(const TokenizeArguments& arguments);
std::string convert_data(const ConvertArguments& arguments);
std::string inspect_data(const std::string& uri);
/// Names each fault as it is found, and then throws.
std::string verify_data(const std::string& uri, bool decodes_images);

/// How many of some things are done, on standard error.
class Tally {
 public:
  Tally(std::string title, std::string unit, int64_t total)
      : title_(std::move(title)), unit_(std::move(unit)), total_(total) {}

  void advance() {
    if (++done_ < total_ && !line_.is_stale()) return;
    line_.show(title_, done_, total_,
               std::to_string(done_) + " of " + std::to_string(total_) + " " + unit_,
               done_ == total_);
  }
  /// Before a message.
  void interrupt() { line_.finish(); }

 private:
  std::string title_;
  std::string unit_;
  int64_t total_;
  int64_t done_ = 0;
  StatusLine line_;
};

}  // namespace stretto::recipes::commands
