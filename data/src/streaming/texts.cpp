#include "core/check.h"
#include "core/text.h"
#include "text/records.h"

namespace stretto::data {
namespace {

std::string string_in(const MDSField& field) {
  require(field.encoding() == "str" || field.encoding() == "bytes", "the column {} is {}, not str",
          in_quotes(field.name()), field.encoding());
  return std::string(field.bytes());
}

/// A number is a place among the `classes`, if the index names any.
std::string label_of_field(const MDSField& field, const std::vector<std::string>& classes) {
  if (field.encoding() == "str") return cell_trimmed(field.bytes());
  const int64_t label = field.integer();
  return label >= 0 && label < std::ssize(classes) ? classes[label] : std::to_string(label);
}

}  // namespace

DatasetPtr mds_texts(const StreamingOptions& source, const TextColumns& columns) {
  const StreamingDataset records(source);
  return records.decoded_by(
      [columns, classes = records.class_names()](const MDSSample& record, SampleRandom&) {
        std::vector<std::string> names;
        names.reserve(record.fields.size());
        for (const MDSField& field : record.fields) names.push_back(field.name());
        const ColumnPlaces places(names, columns);
        require<UsageError>(places.fault.empty(), "{}", places.fault);
        Text text{string_in(record.fields[places.text])};
        if (places.pair) text.pair = string_in(record.fields[*places.pair]);
        text.label = places.label_of(
            [&](size_t place) { return label_of_field(record.fields[place], classes); });
        return Sample{.custom = std::move(text)};
      });
}

}  // namespace stretto::data
