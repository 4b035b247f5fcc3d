#include <nlohmann/json.hpp>

#include "commands/bench_count.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("a bfloat16 step stays within its launches and its bytes") {
  struct Limit {
    const char* model;
    int64_t batch_size;
    int64_t launches;
    double gigabytes;
    int64_t seq_length = 128;
  };
  for (const Limit& limit :
       {Limit{"resnet_56", 1024, 450, 17.5}, Limit{"cifar10_fast", 2000, 180, 7.5},
        Limit{"bert_base", 64, 550, 24}, Limit{"gpt2", 16, 500, 50, 1024}}) {
    INFO(limit.model);
    const auto count = nlohmann::json::parse(recipes::commands::report_count(
        {.model = limit.model, .batch_size = limit.batch_size, .seq_length = limit.seq_length},
        recipes::builtin_registry()));
    CHECK(count["precision"] == "amp_bf16");
    CHECK(count["launches"].get<int64_t>() <= limit.launches);
    CHECK(count["bytes"].get<double>() <= limit.gigabytes * 1e9);
    // A kernel that said nothing of its work would flatter the total.
    for (const auto& kernel : count["by_kernel"])
      CHECK_MESSAGE(kernel["bytes"].get<int64_t>() > 0, kernel.dump());
  }
}

}  // namespace stretto::testing
