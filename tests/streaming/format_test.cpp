#include "core/files.h"
#include "data/mds/shard.h"
#include "io/digests.h"
#include "mds/codecs.h"
#include "testing/checks.h"
#include "testing/golden.h"
#include "testing/mds_samples.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

using data::StreamingDataset;

std::string golden_mds(const std::string& name) {
  return STRETTO_SOURCE_DIR "/tests/golden/mds/" + name;
}

constexpr const char* number_column = "é \"😀\"";

/// The reason why a copy of a golden dataset is refused, once `change` has been at its index.
std::string refusal_of_index(const std::function<void(json&)>& change) {
  const TempDir directory;
  json index = json::parse(read_file(golden_mds("zstd/index.json"), 1 << 20));
  change(index);
  directory.write("index.json", index.dump());
  const Variable scratch("TMPDIR", directory.path());
  return message_of<Error>([&] { StreamingDataset({.local = directory.path()}); });
}

}  // namespace

TEST_CASE("plain columns are written as the Python library writes them, byte for byte") {
  const TempDir directory;
  write_records(plain_record,
                {.out = directory.path(), .hashes = data::hash_names(), .size_limit = 4000});
  const data::ObjectStore theirs(golden_mds("plain"));
  REQUIRE(theirs.list().size() > 2);
  CHECK((data::ObjectStore(directory.path()).list() == theirs.list()));
  for (const auto& [name, bytes] : theirs.list())
    CHECK((directory.read(name) == theirs.read(name, bytes)));
}

TEST_CASE("the Python library's plain columns are decoded") {
  const data::MDSSample sample = StreamingDataset({.local = golden_mds("plain")}).record(3);
  for (const auto& [name, value] : plain_record(3)) {
    INFO(name);
    const data::MDSField& field = sample[name];
    if (const auto* text = std::get_if<std::string>(&value.content))
      CHECK((field.bytes() == *text));
    if (const auto* whole = std::get_if<int64_t>(&value.content)) CHECK(field.integer() == *whole);
    if (const auto* real = std::get_if<double>(&value.content))
      CHECK(field.number() == doctest::Approx(*real).epsilon(name == "float16" ? 1e-3 : 1e-7));
    if (const auto* array = std::get_if<Tensor>(&value.content))
      CHECK(relative_error(field.tensor(), *array) == 0);
  }
  CHECK(sample["list[pil]"].items().size() == 3);
  CHECK(relative_error(sample["list[pil]"].items()[2].image(), ramp({3, 2, 5}, 3, DType::uint8)) ==
        0);
  CHECK(sample["ndarray:uint8:2,3,3"].image().shape() == Shape{3, 2, 3});
  CHECK(sample["str_decimal"].number() == std::numbers::pi);
  CHECK(sample["uint64"].number() == 0x1p64);
  CHECK_FAILS(sample["uint64"].integer(), "uint64", "does not fit");
  CHECK_FAILS(sample["float32"].integer(), "no integer");
  CHECK_FAILS(sample["str"].tensor(), "'str'", "no numbers");
  CHECK_REFUSED(sample["label"], "no column 'label'", "str_float");
}

TEST_CASE("image files are decoded, the Python library's and ours, and so are PIL's modes") {
  const TempDir directory;
  const Variable scratch("TMPDIR", directory.path());
  write_records(image_record, {.out = directory / "ours"});
  const Tensor expected = ramp({3, 4, 6}, 4, DType::uint8);
  for (const std::string& place : {golden_mds("images"), directory / "ours"}) {
    const data::MDSSample sample = StreamingDataset({.local = place}).record(4);
    CHECK(relative_error(sample["png"].tensor(), expected) == 0);
    CHECK(relative_error(sample["list[png]"].items().at(1).image(), expected) == 0);
    for (const data::MDSField& lossy :
         {sample["jpeg"], sample["list[jpeg]"].items().at(1), sample["jpeg_array"].items().at(1)})
      CHECK(relative_error(lossy.image(), expected) < 0.03);
  }
  const StreamingDataset modes({.local = golden_mds("modes")});
  for (int64_t i = 0; i < modes.size(); ++i) {
    const data::MDSSample sample = modes.record(i);
    const Tensor rgb = sample["rgb"].image();
    CHECK((i < 3 ? relative_error(sample["pil"].image(), rgb)
                 : relative_error(sample["pil"].tensor(), slice(rgb, 0, 0, 1))) == 0);
  }
}

TEST_CASE("each compression is read and written, and a compressed dataset's folder is left alone") {
  const TempDir directory;
  const Variable scratch("TMPDIR", directory.path());
  for (const std::string name : {"br", "bz2", "gz", "snappy", "zstd"}) {
    INFO(name);
    const size_t files = data::ObjectStore(golden_mds(name)).list().size();
    CHECK(StreamingDataset({.local = golden_mds(name)}).record(4)["str"].bytes().size() == 1200);
    CHECK(data::ObjectStore(golden_mds(name)).list().size() == files);
    write_records(plain_record, {.out = directory / name, .compression = name, .hashes = {"md5"}});
    CHECK(StreamingDataset({.local = directory / name}).record(4)[number_column].integer() == 4);

    const data::ShardCodec codec(name);
    const std::string packed = codec.compress(std::string(3 << 20, 'z'));
    int64_t made = 0;
    const auto count = [&](std::string_view piece) { made += std::ssize(piece); };
    CHECK_FAILS(codec.decompress(packed, 1000, count), "more than its 1000 bytes");
    CHECK(made == 0);
    CHECK_FAILS(codec.decompress(packed, 4 << 20, count), "unpacks to 3145728");
    CHECK_FAILS(codec.decompress(packed.substr(0, packed.size() - 1), 3 << 20, count),
                "compressed data");
    CHECK_FAILS(codec.decompress("", 3 << 20, count), "compressed data");
  }
}

TEST_CASE(
    "a merged index works, with subfolders, accents, empty shards and a pickle that stays shut") {
  const TempDir cache;
  const StreamingDataset dataset({.remote = golden_mds("merged"), .local = cache.path()});
  REQUIRE(dataset.size() == 4);
  for (int64_t i = 0; i < 4; ++i) CHECK(dataset.record(i)["id"].integer() == i);
  CHECK(fs::exists(cache / "partie à deux/shard.00001.mds"));
  CHECK_FAILS(dataset.record(0)["thing"].tensor(), "pickle");
  CHECK(Shell().run({"data", "verify", golden_mds("merged")}).status == 0);
}

TEST_CASE("a faulty index is refused, with the place and the reason") {
  const auto with = [](const std::string& pointer, const json& value) {
    return refusal_of_index([&](json& index) { index[json::json_pointer(pointer)] = value; });
  };
  for (const char* name : {"../x", "/etc/x", "a/../../x", "", "a//b"})
    CHECK_MENTIONS(with("/shards/0/raw_data/basename", name), "index.json", "shard 0",
                   "leads outside");
  CHECK_MENTIONS(with("/shards/0/zip_data/basename", "../x"), "leads outside");
  CHECK_MENTIONS(with("/shards/0/raw_data/basename", "index.json"), "cannot be named");
  CHECK_MENTIONS(with("/version", 1), "version is not 2");
  CHECK_MENTIONS(with("/shards/0/format", "csv"), "'csv'", "only mds");
  CHECK_MENTIONS(with("/shards/0/samples", 1'000'000), "'samples' is 1000000");
  CHECK_MENTIONS(with("/shards/0/samples", -1), "'samples'", "not a count");
  CHECK_MENTIONS(with("/shards/0/raw_data/bytes", int64_t{1} << 32), "'bytes'", "at most");
  CHECK_MENTIONS(with("/shards/0/column_sizes/0", 3), "does not go with");
  CHECK_MENTIONS(with("/shards/0/column_encodings/0", "ndarray:uint8:99999,99999"), "past 4 GiB");
  CHECK_MENTIONS(with("/shards/0/compression", "lz4"), "unknown compression 'lz4'");
  CHECK_MENTIONS(with("/shards", json::array()), "has no samples");
  CHECK_MENTIONS(with("/shards/0", 7), "not a JSON object");
  CHECK_FAILS(data::parse_index(R"({"shards": [)", "here"), "here", "truncated");
  CHECK_FAILS(data::parse_index(std::string(1 << 20, '['), "here"), "nested too deeply");
  CHECK(
      data::parse_index("\xEF\xBB\xBF{\"shards\": [],\r\n\"version\": 2}\r\n", "").shards.empty());
}

TEST_CASE("no change to a shard's count, offsets or lengths goes unnoticed") {
  const data::ShardInfo info =
      data::parse_index(read_file(golden_mds("plain/index.json"), 1 << 20), "").shards.at(0);
  const std::string sound = read_file(golden_mds("plain/" + info.raw.name), 1 << 20);
  const size_t first_sample = data::ByteReader(std::string_view(sound).substr(4)).take_unsigned();
  for (const size_t start : {size_t{0}, first_sample}) {
    for (size_t at = start; at < start + 8 + 4 * info.samples; ++at) {
      std::string bytes = sound;
      bytes[at] ^= 0x41;
      CHECK_THROWS_AS(data::Shard({bytes}, info).check_layout(), data::DamagedShard);
    }
  }
}

TEST_CASE("the writer refuses what does not suit a column, and goes on") {
  const TempDir directory;
  const auto refusal = [&](const std::string& encoding, const data::MDSValue& value) {
    data::MDSWriter writer({.out = directory.path(), .columns = {{"x", encoding}}});
    return message_of<UsageError>([&] { writer.write({{"x", value}}); });
  };
  CHECK_MENTIONS(refusal("uint8", 256), "'x'", "256 does not fit in uint8");
  CHECK_MENTIONS(refusal("uint64", -1), "does not fit");
  CHECK_MENTIONS(refusal("int", 1.5), "the number 1.5");
  CHECK_MENTIONS(refusal("int", "7"), "too soon");
  CHECK_MENTIONS(refusal("str", "\xFF"), "not UTF-8");
  CHECK_MENTIONS(refusal("json", "{"), "not JSON");
  CHECK_MENTIONS(refusal("str_int", "1.5"), "not an integer");
  CHECK_MENTIONS(refusal("ndarray:int8", tensor({1.5F})), "takes integers");
  CHECK_MENTIONS(refusal("ndarray:int8:2", tensor<int64_t>({1})), "shape [1]");
  CHECK_MENTIONS(refusal("ndarray", zeros({2}, {.dtype = DType::bfloat16})), "no bfloat16");
  CHECK_MENTIONS(refusal("jpeg", "1234ftypheic"), "HEIC");
  CHECK_MENTIONS(refusal("png", zeros({3, 2, 2})), "uint8 [C, H, W]");
  CHECK_MENTIONS(refusal("jpeg_array", std::vector<data::MDSValue>()), "empty");

  data::MDSWriter writer({.out = directory.path(), .columns = {{"x", "int"}}, .size_limit = 1});
  CHECK_REFUSED(writer.write({{"y", 1}}), "no column 'y'");
  CHECK_REFUSED(writer.write({}), "lacks the column 'x'");
  writer.write({{"x", 5}});
  writer.finish();
  CHECK_REFUSED(writer.write({{"x", 5}}), "has finished");
  CHECK(data::ObjectStore(directory.path()).list().size() == 2);  // No empty shard comes first.
}

TEST_CASE("the writer deletes nothing but its own unfinished shards") {
  const TempDir directory;
  const auto writer_with = [&](data::MDSWriterOptions options) {
    options.out = directory.path();
    options.columns.try_emplace("x", "int");
    return data::MDSWriter(options);
  };
  CHECK_REFUSED(writer_with({.columns = {{"x", "pkl"}}}), "'pkl'", "jpeg_array");
  CHECK_REFUSED(writer_with({.compression = "zstd:23"}), "zstd[:1-22]");
  CHECK_REFUSED(writer_with({.hashes = {"sha-1"}}), "sha1");
  CHECK_REFUSED(writer_with({.size_limit = int64_t{1} << 32}), "4 GiB");
  {
    data::MDSWriter writer = writer_with({.size_limit = 1});
    for (int i = 0; i < 3; ++i) writer.write({{"x", i}});
  }
  CHECK(fs::is_empty(directory.path()));
  directory.write("notes/mine.txt", "precious");
  CHECK_REFUSED(writer_with({}), "already holds 'notes/mine.txt'");
  CHECK(directory.read("notes/mine.txt") == "precious");

  CHECK(data::parse_bytes("1.5gb") == 3 << 29);
  CHECK(data::parse_bytes(" 100 KiB") == 102'400);
  CHECK(data::parse_bytes("77") == 77);
  for (const char* text : {"", "gb", "-1", "1,5gb", "9zb"})
    CHECK_REFUSED(data::parse_bytes(text), "not a size");
}

}  // namespace stretto::testing
