#include <algorithm>
#include <numeric>

#include "commands/data.h"
#include "commands/json_lines.h"
#include "commands/signals.h"
#include "core/check.h"
#include "core/files.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "data/byte_images.h"
#include "data/images/listing.h"
#include "data/labelled_images.h"
#include "io/cancellation.h"
#include "io/uri.h"
#include "stretto/data/mds.h"

namespace stretto::recipes::commands {
namespace {

using Record = std::map<std::string, data::MDSValue>;

/// Samples to write, one after another.
struct Conversion {
  std::map<std::string, std::string> columns{};
  std::vector<std::string> class_names{};
  int64_t count = 0;
  /// Also says where it came from, for a message.
  std::function<Record(int64_t index, std::string& origin)> next{};
};

Split split_of(const ConvertArguments& arguments) {
  return arguments.split == "train" ? Split::train : Split::test;
}

Conversion from_folder(const ConvertArguments& arguments) {
  const data::ImageListing listing =
      data::list_images(arguments.source, split_of(arguments),
                        {.skip_corrupt = arguments.skip_corrupt, .index_cache = "none"});
  const int64_t count = std::ssize(listing.files);
  // A small cache mixes only a few shards at a time, so none should hold a single class.
  std::vector<int64_t> order = Generator(0).permutation(count);
  if (arguments.keep_order) std::iota(order.begin(), order.end(), 0);
  const auto is_png = [](const std::string& name) { return lowercase(name).ends_with(".png"); };
  // Both readers go by the content, so a PNG may lie among JPEGs.
  const std::string encoding = !arguments.encoding.empty()                  ? arguments.encoding
                               : std::ranges::all_of(listing.files, is_png) ? "png"
                                                                            : "jpeg";
  const bool copies = arguments.encoding.empty();
  return {{{"image", encoding}, {"label", "int"}},
          listing.classes,
          count,
          [=](int64_t index, std::string& origin) {
            const std::filesystem::path path = listing.root / listing.files[order[index]];
            const data::MDSValue image = copies ? data::MDSValue(read_file(path, 1 << 30))
                                                : data::MDSValue(data::read_image(path));
            origin = on_one_line(path.string());
            return Record{{"image", image}, {"label", listing.label_of(order[index])}};
          }};
}

Conversion from_memory(const data::DatasetPtr& dataset, std::vector<std::string> classes,
                       const ConvertArguments& arguments) {
  const auto images = std::dynamic_pointer_cast<const data::ByteImages>(dataset);
  return {{{"image", arguments.encoding.empty() ? "pil" : arguments.encoding}, {"label", "int"}},
          std::move(classes),
          images->size(),
          [images](int64_t index, std::string& origin) {
            origin = images->name_of(index);
            return Record{{"image", views::select(images->pixels(), 0, index)},
                          {"label", images->labels().data<int64_t>()[index]}};
          }};
}

Conversion from_json_lines(const ConvertArguments& arguments) {
  const auto lines = std::make_shared<JsonLines>(arguments.source, arguments.columns);
  return {lines->columns(), {}, lines->size(), [lines](int64_t /*index*/, std::string& origin) {
            return lines->next(origin);
          }};
}

Conversion conversion_for(const ConvertArguments& arguments) {
  const std::string& kind = arguments.kind;
  const std::string& source = arguments.source;
  const Split split = split_of(arguments);
  data::require_path("the source", source);
  data::require_path("--labels", arguments.labels);
  require<UsageError>(arguments.labels.empty() == (kind != "idx"), "{}",
                      kind == "idx" ? "idx needs --labels FILE" : "--labels goes only with idx");
  require<UsageError>(arguments.columns.empty() || kind == "jsonl", "--column goes with jsonl");
  require<UsageError>(arguments.encoding.empty() || kind != "jsonl",
                      "--encoding is for images; see --column");
  if (kind == "image_folder") return from_folder(arguments);
  if (kind == "jsonl") return from_json_lines(arguments);
  if (kind == "idx") return from_memory(data::idx_images(source, arguments.labels), {}, arguments);
  if (kind == "cifar10")
    return from_memory(data::cifar10(source, split), data::cifar10_classes(), arguments);
  if (kind == "cifar100")
    return from_memory(data::cifar100(source, split), data::cifar100_classes(), arguments);
  if (kind == "mnist")
    return from_memory(data::mnist(source, split), data::mnist_classes(), arguments);
  return from_memory(data::fashion_mnist(source, split), data::fashion_mnist_classes(), arguments);
}

void write_shards(const Conversion& conversion, const data::MDSWriterOptions& options,
                  const std::string& kind) {
  data::MDSWriter writer(options);
  Tally tally("converting", "samples", conversion.count);
  for (int64_t index = 0; index < conversion.count; ++index) {
    if (SignalWatch::received() != 0) throw Interrupted(SignalWatch::received());
    std::string origin;
    const Record record = conversion.next(index, origin);
    try {
      writer.write(record);
    } catch (const UsageError& error) {
      if (!std::string_view(error.what()).starts_with("the column")) throw;
      fail("{}: {}{}", origin, error.what(),
           kind == "image_folder" ? "; --skip-corrupt leaves such files out" : "");
    }
    tally.advance();
  }
  writer.finish();
}

}  // namespace

std::string convert_data(const ConvertArguments& arguments) {
  data::MDSWriterOptions options{.out = arguments.out,
                                 .compression = arguments.compression,
                                 .hashes = arguments.hashes,
                                 .size_limit = data::parse_bytes(arguments.size_limit)};
  std::erase(options.hashes, "none");
  const Conversion conversion = conversion_for(arguments);
  options.columns = conversion.columns;
  options.class_names = conversion.class_names;

  SignalWatch signals;  // So that the writer can take back its shards.
  signals.start();
  if (!data::finishes_unless_stopped(signals.impatience(),
                                     [&] { write_shards(conversion, options, arguments.kind); }))
    throw Interrupted(SignalWatch::received());
  return inspect_data(arguments.out);
}

}  // namespace stretto::recipes::commands
