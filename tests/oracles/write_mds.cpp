// For make_mds.py: write_mds OUT plain|images COMPRESSION HASH...

#include <iostream>

#include "testing/mds_samples.h"

int main(int argc, char** argv) try {
  using namespace stretto::testing;
  const std::vector<std::string> words(argv + 1, argv + argc);
  write_records(words.at(1) == "plain" ? plain_record : image_record,
                {.out = words.at(0),
                 .compression = words.at(2),
                 .hashes = {words.begin() + 3, words.end()},
                 .size_limit = 4000});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
