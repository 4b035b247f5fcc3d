#include <algorithm>

#include "data/mds/column.h"
#include "data/pixels.h"
#include "images/preparation.h"
#include "mds/field.h"
#include "stretto/data/streaming.h"

namespace stretto::data {
namespace {

const MDSField* first_of(const MDSSample& record, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const MDSField* field = record.find(name)) return field;
  }
  return nullptr;
}

const MDSField& image_in(const MDSSample& record, const std::string& column) {
  if (!column.empty()) return record[column];
  if (const MDSField* field = first_of(record, {"image", "img", "x"})) return *field;
  const auto is_image = [](const MDSField& field) {
    return MDSColumn::of(field).holds_one_image();
  };
  if (std::ranges::count_if(record.fields, is_image) == 1)
    return *std::ranges::find_if(record.fields, is_image);
  return record["image"];
}

Tensor label_in(const MDSSample& record, const std::string& column) {
  if (column == "none") return {};
  const MDSField* usual =
      column.empty() ? first_of(record, {"label", "class", "y", "target"}) : nullptr;
  const Tensor stored =
      (usual != nullptr ? *usual : record[column.empty() ? "label" : column]).tensor();
  const bool is_label = !is_floating(stored.dtype()) && stored.numel() == 1;
  if (is_label) return tensor<int64_t>({stored.item<int64_t>()}, {});
  return tensor(stored.to_vector<float>(), stored.shape());
}

class MDSImages : public StreamingDataset {
 public:
  MDSImages(const StreamingDataset& records, const MDSImageOptions& options,
            const Preparation& preparation)
      : StreamingDataset(*records.decoded_by([=](const MDSSample& record, SampleRandom& random) {
          const MDSField& field = image_in(record, options.image_column);
          const Tensor image = preparation.read(
              [&](const auto& decoding, const auto& choose) {
                return decode_view(field, decoding, choose);
              },
              random);
          return Sample{preparation.finish(image, random), label_in(record, options.label_column)};
        })),
        options_(options),
        preparation_(preparation) {}

  std::vector<std::string> class_names() const override {
    return options_.label_column == "none" ? std::vector<std::string>()
                                           : StreamingDataset::class_names();
  }

  DatasetPtr with_byte_transform(const Transform& transform) const override {
    Preparation longer = preparation_;
    longer.add(transform);
    return std::make_shared<MDSImages>(*this, options_, longer);
  }

 private:
  MDSImageOptions options_;
  Preparation preparation_;
};

}  // namespace

std::vector<Option> MDSImageOptions::describe() {
  std::vector<Option> all{
      {"image_column", image_column,
       "By default image, img or x, or the only one that holds images"},
      {"label_column", label_column, "By default label, class, y or target; none if there is none"},
      {"crop_padding",
       crop_padding,
       "With augment, the most pixels to shift by, as 4 for CIFAR",
       {.range = Range::between(0, 1024)}}};
  for (Option& option : images.describe()) {
    constexpr std::array of_folders{"skip_corrupt", "index_cache", "val_fraction",
                                    "split_names",  "extensions",  "class_names"};
    if (std::ranges::count(of_folders, option.name()) == 0) all.push_back(std::move(option));
  }
  return all;
}

DatasetPtr mds_images(const StreamingOptions& source, const MDSImageOptions& options) {
  checked("mds", options);
  require<UsageError>(!options.images.skip_corrupt,
                      "mds: there is no skip_corrupt; leave such images out when you convert them");
  Preparation preparation(options.images);
  if (options.images.augment && options.crop_padding > 0) {
    preparation.add([padding = options.crop_padding](const Tensor& image, SampleRandom& random) {
      return random_crop(image_size(image), padding)(image, random);
    });
  }
  auto images = std::make_shared<MDSImages>(StreamingDataset(source), options, preparation);
  images->class_names();  // Refuses streams whose labels mean different things.
  return images;
}

}  // namespace stretto::data
