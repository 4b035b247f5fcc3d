#include "tasks/options.h"

#include "core/text.h"

namespace stretto::tasks {

OptionValues values_of(const std::vector<Option>& options) {
  OptionValues values;
  for (const Option& option : options) values[option.name()] = option.get();
  return values;
}

void set_values(const std::vector<Option>& options, const OptionValues& values) {
  for (const Option& option : options) {
    if (const auto found = values.find(option.name()); found != values.end())
      option.set(found->second);
  }
}

// The keys are "name" and "options/<option>". Each of an option's values ends with a line break.
std::optional<SavedComponent> SavedComponent::read(const nn::Metadata& metadata,
                                                   const std::string& prefix) {
  const auto name = metadata.find(prefix + "name");
  if (name == metadata.end()) return std::nullopt;
  SavedComponent saved{name->second, {}};
  const std::string start = prefix + "options/";
  for (auto entry = metadata.lower_bound(start);
       entry != metadata.end() && entry->first.starts_with(start); ++entry) {
    std::vector<std::string> texts = split(entry->second, '\n');
    texts.pop_back();
    saved.options[percent_decoded(entry->first.substr(start.size()))] = texts;
  }
  return saved;
}

void SavedComponent::write(nn::Metadata& metadata, const std::string& prefix) const {
  metadata[prefix + "name"] = name;
  for (const auto& [option, texts] : options) {
    std::string lines;
    for (const std::string& text : texts) lines.append(text).push_back('\n');
    metadata[prefix + "options/" + percent_encoded(option, "/")] = lines;
  }
}

}  // namespace stretto::tasks
