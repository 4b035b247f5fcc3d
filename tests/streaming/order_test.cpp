#include <set>
#include <span>

#include "streaming/catalog.h"
#include "testing/shards.h"

namespace stretto::testing {
namespace {

constexpr int64_t other_ids = 1000;

Integers counting(int64_t count) { return arange(count).to_vector<int64_t>(); }

/// 30 shards of 10 in "a", and 7 of 13 in "b".
const TempDir& two_datasets() {
  static const TempDir directory;
  if (!fs::exists(directory / "a")) {
    write_numbered({.out = directory / "a"}, 30);
    write_numbered({.out = directory / "b"}, 7, 13, other_ids);
  }
  return directory;
}

int64_t count_of_others(std::span<const int64_t> ids) {
  return std::ranges::count_if(ids, [](int64_t id) { return id >= other_ids; });
}

}  // namespace

TEST_CASE("an epoch has each sample once: in sequence, or shuffled anew a block at a time") {
  const auto ids = ids_of({.local = two_datasets() / "a"});
  CHECK(epoch_of(ids, {.batch_size = 7}) == counting(300));
  const data::LoaderOptions shuffled{.batch_size = 7, .shuffle = true, .seed = 1};
  const Integers first = epoch_of(ids, shuffled);
  CHECK(in_order(first) == counting(300));
  CHECK(first != epoch_of(ids, shuffled, 1));
  CHECK(first != epoch_of(ids, {.batch_size = 7, .shuffle = true, .seed = 2}));

  for (const auto& [block, shards] : std::map<int64_t, size_t>{{10, 1}, {50, 5}, {9999, 30}}) {
    const Integers order =
        epoch_of(ids_of({.local = two_datasets() / "a", .shuffle_block_size = block}), shuffled);
    CHECK(in_order(order) == counting(300));
    std::set<int64_t> touched;
    for (int64_t place = 0; place < std::min<int64_t>(block, 300); ++place)
      touched.insert(order[place] / 10);
    CHECK(touched.size() == shards);
  }
}

TEST_CASE("a shuffle gives every sample the same chance of a place") {
  const auto ids = ids_of({.local = two_datasets() / "b"});
  constexpr int64_t expected = 40;
  for (const int64_t place : {0, 45, 90}) {
    Doubles counts(91);
    for (int64_t epoch = 0; epoch < 91 * expected; ++epoch)
      ++counts.at(ids->order({.epoch = epoch, .shuffle = true})->samples(place, 1)[0]);
    double chi_square = 0;
    for (const double count : counts)
      chi_square += (count - expected) * (count - expected) / expected;
    CHECK(chi_square < 149);  // One in ten thousand, with 90 degrees of freedom.
  }
}

TEST_CASE("each rank sees every stream, and streams with different classes are not mixed") {
  const auto halves = ids_of({.streams = {{.local = two_datasets() / "a", .proportion = 1},
                                          {.local = two_datasets() / "b", .proportion = 1}}});
  const auto own =
      data::loader(halves, {.batch_size = 8, .shuffle = true, .share = data::RankShare{1, 2}});
  CHECK(std::abs(count_of_others(own->batch(0, 0).inputs.to_vector<int64_t>()) - 4) <= 1);

  const TempDir directory;
  write_numbered({.out = directory / "pets", .class_names = {"cat", "dog"}}, 1);
  write_numbered({.out = directory / "wild", .class_names = {"dog", "fox"}}, 1);
  const data::StreamingOptions both{
      .streams = {{.local = directory / "pets"}, {.local = directory / "wild"}}};
  CHECK_REFUSED(data::mds_images(both), "different classes");
  CHECK(data::mds_images(both, {.label_column = "none"})->size() == 20);
}

TEST_CASE("each global batch has the same samples for any ranks, workers and place to start from") {
  const auto mixed = ids_of({.streams = {{.local = two_datasets() / "a"},
                                         {.local = two_datasets() / "b", .repeat = 1.5}}});
  for (const auto& ids : {mixed, data::tensors(arange(436))}) {
    const auto whole = data::loader(ids, {.batch_size = 12, .shuffle = true, .num_workers = 0});
    for (const int64_t ranks : {1, 2, 3, 6}) {
      for (const int64_t index : {17, 0, 36}) {  // The last has four samples.
        Integers together;
        for (int64_t rank = 0; rank < ranks; ++rank) {
          const auto own = data::loader(ids, {.batch_size = 12 / ranks,
                                              .shuffle = true,
                                              .num_workers = rank,
                                              .share = data::RankShare{rank, ranks}});
          const Tensor part = own->batch(3, index).inputs;
          if (part.defined())
            std::ranges::copy(part.to_vector<int64_t>(), std::back_inserter(together));
        }
        CHECK(in_order(together) == in_order(whole->batch(3, index).inputs.to_vector<int64_t>()));
      }
    }
  }
  CHECK_REFUSED(data::loader(mixed, {.share = data::RankShare{2, 2}}), "no rank 2 among 2");
}

TEST_CASE("streams come in their proportions, within every batch") {
  const data::LoaderOptions shuffled{.batch_size = 20, .shuffle = true};
  const std::string a = two_datasets() / "a";
  const std::string b = two_datasets() / "b";
  const Integers order =
      epoch_of(ids_of({.streams = {{.local = a, .proportion = 1}, {.local = b, .proportion = 3}},
                       .epoch_size = 400}),
               shuffled);
  REQUIRE(order.size() == 400);
  for (size_t first = 0; first < 400; first += 20)
    CHECK(count_of_others(std::span(order).subspan(first, 20)) == 15);
  for (const int64_t id : order) {
    const int64_t times = std::ranges::count(order, id);
    CHECK((id < other_ids ? times == 1 : times == 3 || times == 4));
  }
  const Integers chosen = epoch_of(
      ids_of({.streams = {{.local = a, .choose = 5}, {.local = b, .repeat = 2}}}), shuffled);
  CHECK((chosen.size() == 187 && count_of_others(chosen) == 182));
  CHECK(epoch_of(ids_of({.streams = {{.local = a}, {.local = b, .repeat = 0}}}),
                 {.batch_size = 9}) == counting(300));

  CHECK_REFUSED(ids_of({.streams = {{.local = a, .proportion = 1}, {.local = b}}}),
                "every stream a proportion");
  CHECK_REFUSED(ids_of({.streams = {{.local = a, .repeat = 2}}, .epoch_size = 5}), "epoch_size");
  CHECK_REFUSED(ids_of({.streams = {{.local = a, .repeat = 0}}}), "epoch of 0");
  CHECK_REFUSED(ids_of({.local = a, .streams = {{.local = b}}}), "not both");
}

TEST_CASE("a short epoch takes from every shard, the same samples or others") {
  const data::LoaderOptions shuffled{.batch_size = 8, .shuffle = true};
  for (const auto method : {data::SamplingMethod::balanced, data::SamplingMethod::fixed}) {
    const auto ids =
        ids_of({.local = two_datasets() / "a", .epoch_size = 90, .sampling_method = method});
    const Integers first = epoch_of(ids, shuffled);
    const Integers second = epoch_of(ids, shuffled, 1);
    CHECK(first != second);
    CHECK((in_order(first) == in_order(second)) == (method == data::SamplingMethod::fixed));
    CHECK(std::set(first.begin(), first.end()).size() == 90);
    for (int64_t place = 0; place < 90; ++place) CHECK(in_order(first)[place] / 10 == place / 3);
  }
}

TEST_CASE("a huge epoch costs nothing, and a sample's second turn is augmented anew") {
  const auto huge = ids_of({.local = two_datasets() / "a", .epoch_size = int64_t{1} << 50});
  CHECK(data::loader(huge, {.batch_size = 4, .shuffle = true})
            ->batch(0, int64_t{1} << 47)
            .inputs.numel() == 4);
  const auto noise =
      data::streaming_dataset({.local = two_datasets() / "b", .epoch_size = 182},
                              [](const data::MDSSample&, data::SampleRandom& random) {
                                return data::Sample{tensor({random.below(int64_t{1} << 60)})};
                              });
  const Integers draws = epoch_of(noise, {.batch_size = 50});
  CHECK(std::set(draws.begin(), draws.end()).size() == 182);
}

TEST_CASE("a transform or a method keeps a stream's order and its epoch") {
  const auto images = data::mds_images({.local = two_datasets() / "a", .epoch_size = 40});
  const auto unchanged = [](const Tensor& x, data::SampleRandom&) { return x; };
  const data::LoaderOptions shuffled{.batch_size = 30, .shuffle = true};
  const Batch expected = data::loader(images, shuffled)->batch(0, 1);
  CHECK(expected.inputs.shape() == Shape{10, 3, 8, 8});
  for (const auto& other :
       {data::transformed(images, {unchanged}), data::transformed_as_bytes(images, unchanged)})
    CHECK(relative_error(data::loader(other, shuffled)->batch(0, 1).inputs, expected.inputs) == 0);
}

TEST_CASE("a shuffle mixes as many shards as the cache allows, or with narrow mixing a few") {
  const std::string path = two_datasets() / "a";
  const data::Catalog catalog({.local = path});
  const auto room_for = [&](int64_t shards) {
    return catalog.sources[0].index_bytes + shards * catalog.shards[0].info->raw.bytes;
  };
  const auto start_of = [](const data::StreamingOptions& options, int64_t count) {
    return ids_of(options)->order({.seed = 1, .shuffle = true})->samples(0, count);
  };
  const auto shards_at_start = [&](const data::StreamingOptions& options) {
    std::set<int64_t> shards;
    for (const int64_t sample : start_of(options, 30)) shards.insert(sample / 10);
    return shards.size();
  };
  CHECK(shards_at_start({.local = path}) == 30);
  CHECK(shards_at_start({.local = path, .cache_limit = room_for(30)}) == 30);
  CHECK(shards_at_start({.local = path, .cache_limit = room_for(20)}) == 10);
  const TempDir cache;
  CHECK(start_of({.remote = path, .local = cache.path(), .cache_limit = room_for(20)}, 300) ==
        start_of({.local = path, .cache_limit = room_for(20)}, 300));
  CHECK(start_of({.local = path, .mixing = data::Mixing::narrow}, 300) ==
        start_of({.local = path, .shuffle_block_size = 40}, 300));
}

}  // namespace stretto::testing
