#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "core/check.h"
#include "core/files.h"
#include "io/compression.h"
#include "stretto/data/text.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

int64_t bytes_on_the_heap() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

/// Calls `action` for each message, which comes while the readers hold the most.
class OnMessage {
 public:
  explicit OnMessage(const std::function<void()>& action)
      : previous_(set_message_handler([action](Severity, std::string_view) { action(); })) {}
  OnMessage(const OnMessage&) = delete;
  OnMessage& operator=(const OnMessage&) = delete;
  ~OnMessage() { set_message_handler(previous_); }

 private:
  MessageHandler previous_;
};

/// Lets the process grow by only so many bytes.
class AddressLimit {
 public:
  explicit AddressLimit(rlim_t room) {
    getrlimit(RLIMIT_AS, &previous_);
    const rlim_t used = std::stoull(read_file("/proc/self/statm", 1000)) * getpagesize();
    const rlimit limit{used + room, previous_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  AddressLimit(const AddressLimit&) = delete;
  AddressLimit& operator=(const AddressLimit&) = delete;
  ~AddressLimit() { setrlimit(RLIMIT_AS, &previous_); }

 private:
  rlimit previous_{};
};

}  // namespace

TEST_CASE("both splits of a table, as rows of tokens, take less than three times its size") {
  const TempDir directory;
  std::string rows = "text,label\n";
  for (int i = 0; i < 10'000; ++i)
    rows += fmt::format("{} {},{}\n", std::string(60, 'a'), i, i % 2);
  const std::string file = directory.write("a.csv", rows);
  const data::WordPiece tokenizer({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##a"});

  const int64_t before = bytes_on_the_heap();
  int64_t most = before;
  const auto measure = [&] { most = std::max(most, bytes_on_the_heap()); };
  const OnMessage watcher(measure);
  const auto open = [&](Split split) {
    return data::labelled_text(data::text_files(file, split, {.columns = {.has_labels = true}}),
                               tokenizer);
  };
  const data::DatasetPtr training = open(Split::train);
  const data::DatasetPtr validation = open(Split::test);
  measure();
  CHECK(training->size() + validation->size() == 10'000);
  CHECK(most - before < 3 * std::ssize(rows));
}

TEST_CASE("running out of memory says which texts were being read") {
  struct TooLarge : data::Dataset {
    int64_t size() const override { return 1; }
    data::Sample get(int64_t /*index*/, data::SampleRandom& /*random*/) const override {
      throw std::bad_alloc();
    }
    std::string name_of(int64_t /*index*/) const override { return "a.csv:2"; }
  };
  const data::WordPiece tokenizer({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"});
  CHECK_FAILS(data::masked_text(std::make_shared<TooLarge>(), tokenizer), "out of memory",
              "tokenizing", "a.csv:2");

#ifndef __SANITIZE_ADDRESS__  // Its allocator aborts instead.
  const TempDir directory;
  data::write_compressed(directory / "part.gz",
                         [](const ByteSink& sink) { sink(std::string(1 << 20, 'a')); });
  const std::string part = directory.read("part.gz");
  const auto read_line_of = [&](int megabytes) {
    std::string parts;
    for (int i = 0; i < megabytes; ++i) parts += part;
    const std::string file = directory.write("line.txt.gz", parts);
    const AddressLimit limit(32 << 20);
    return data::text_files(file, Split::train);
  };
  CHECK_FAILS(read_line_of(500), "out of memory", "reading", "line.txt.gz");
  CHECK_REFUSED(read_line_of(1025), "line.txt.gz has more than 1 GiB");
#endif
}

}  // namespace stretto::testing
