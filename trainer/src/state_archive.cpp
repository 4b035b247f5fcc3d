#include "stretto/trainer/state_archive.h"

#include <charconv>

#include "core/check.h"
#include "core/text.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/in_place.h"
#include "timestamp_fields.h"

namespace stretto {

std::string StateArchive::path_of(const std::string& name) const {
  return prefix_ + percent_encoded(name, "/");
}

StateArchive StateArchive::within(const std::string& name) const {
  StateArchive part = *this;
  part.prefix_ = path_of(name) + '/';
  return part;
}

std::set<std::string> StateArchive::names() const {
  std::set<std::string> found;
  const auto gather = [&](const auto& entries) {
    for (auto entry = entries.lower_bound(prefix_);
         entry != entries.end() && entry->first.starts_with(prefix_); ++entry) {
      const std::string_view rest = std::string_view(entry->first).substr(prefix_.size());
      found.insert(percent_decoded(rest.substr(0, rest.find('/'))));
    }
  };
  gather(content_->metadata);
  gather(content_->tensors);
  return found;
}

bool StateArchive::contains(const std::string& name) const {
  return content_->metadata.contains(path_of(name)) || content_->tensors.contains(path_of(name)) ||
         !within(name).names().empty();
}

void StateArchive::keep(const std::string& name, std::string& value) const {
  if (!is_loading()) {
    content_->metadata[path_of(name)] = value;
  } else if (const auto saved = content_->metadata.find(path_of(name));
             saved != content_->metadata.end()) {
    value = saved->second;
  }
}

template <class Number>
void StateArchive::keep_number(const std::string& name, Number& value) const {
  std::string text = fmt::to_string(value);  // The shortest that reads back to the same bits.
  keep(name, text);
  if (!is_loading()) return;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc() && end == text.data() + text.size(),
          "{} is {}, which is not the number that it should be", in_quotes(path_of(name)),
          in_quotes(text));
}

void StateArchive::keep(const std::string& name, int64_t& value) const { keep_number(name, value); }
void StateArchive::keep(const std::string& name, double& value) const { keep_number(name, value); }

void StateArchive::keep(const std::string& name, bool& value) const {
  int64_t number = value ? 1 : 0;
  keep(name, number);
  value = number != 0;
}

void StateArchive::keep(const std::string& name, Time& value) const {
  std::string text = to_string(value);
  keep(name, text);
  value = text;
}

void StateArchive::keep(const std::string& name, Timestamp& value) const {
  const StateArchive part = within(name);
  for_each_field(value, [&](const char* field, auto& count) {
    part.keep(field, count);
    require(count >= 0 && static_cast<double>(count) < 0x1p53, "{} is {}",
            in_quotes(part.path_of(field)), count);
  });
}

void StateArchive::keep(const std::string& name, std::vector<double>& values) const {
  if (!is_loading()) {
    content_->tensors[path_of(name)] = tensor(values);
  } else if (content_->tensors.contains(path_of(name))) {
    values = content_->tensors.at(path_of(name)).to_vector<double>();
  }
}

void StateArchive::keep(const std::string& name, Tensor& value) const {
  if (!is_loading()) {
    if (value.defined()) content_->tensors[path_of(name)] = value.detach();
    return;
  }
  const auto saved = content_->tensors.find(path_of(name));
  if (saved == content_->tensors.end()) return;
  if (value.defined() && value.shape() == saved->second.shape()) {
    copy_(value.detach(), saved->second);
  } else {
    value = to(saved->second, device_);
  }
}

}  // namespace stretto
