#include "onnx/call.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/check.h"

namespace stretto::onnx {
namespace {

constexpr const char* follows_sizes =
    "it depends on a dynamic size in a way that could not be worked out; leave that size out of "
    "dynamic_axes";

/// Nothing, unless all of the text is such a number.
template <class Number>
std::optional<Number> attribute_number(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

}  // namespace

Translation::Translation(std::vector<FunctionTrace> traces) : probes(std::move(traces)) {
  const FunctionTrace& traced = probes[0];
  slots.resize(traced.values.size());
  makers.resize(traced.values.size());
  for (size_t i = 0; i < traced.instructions.size(); ++i) {
    for (const ValueId id : traced.instructions[i].outputs) makers[id] = i;
  }
}

Name Translation::name_of(ValueId id) {
  Slot& slot = *slots[id];
  if (slot.name.empty()) slot.name = graph.constant(slot.constant, slot.wanted_name);
  return slot.name;
}

Series Translation::series_of(ValueId id, int dim) const {
  Series series;
  for (const FunctionTrace& traced : probes) series.push_back(traced.values[id].spec.shape[dim]);
  return series;
}

std::vector<std::string> Site::texts(std::string_view name) const {
  std::vector<std::string> found;
  call.operation.with_attributes([&](const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      if (name.empty() || name == attribute.name) found.push_back(attribute.text());
    }
  });
  return found;
}

int64_t Site::integer(std::string_view name) const {
  return attribute_number<int64_t>(texts(name).at(0)).value_or(0);
}

double Site::real(std::string_view name, size_t place) const {
  return attribute_number<double>(texts(name).at(place)).value_or(NAN);
}

Site Call::site(size_t probe) const {
  const FunctionTrace& traced = translation_.probes[probe];
  return {traced, traced.instructions[index_]};
}

void Call::refuse(std::string_view reason) const {
  fail<UsageError>("export_onnx: cannot export the operation {}: {}", name(), reason);
}

bool Call::has_input(size_t index) const {
  return index < input_count() && first().call.inputs[index] != no_value;
}

Name Call::input(size_t index) const {
  return has_input(index) ? translation_.name_of(first().call.inputs[index]) : Name();
}

Name Call::input(size_t index, DType dtype) const {
  return has_input(index) ? graph().cast(input(index), input_type(index), dtype) : Name();
}

DType Call::input_type(size_t index) const {
  return graph_type(first().trace.values[first().call.inputs[index]].spec.dtype);
}

DType Call::output_type() const {
  return graph_type(first().trace.values[first().call.outputs[0]].spec.dtype);
}

std::optional<Call> Call::maker(size_t input, std::string_view name) const {
  const std::optional<size_t> index = translation_.makers[first().call.inputs[input]];
  if (!index || Call(translation_, *index).name() != name) return std::nullopt;
  return Call(translation_, *index);
}

Series Call::series(const Measure& measure) const {
  Series values;
  for (size_t i = 0; i < translation_.probes.size(); ++i) values.push_back(measure(site(i)));
  return values;
}

bool Call::always(const std::function<bool(const Site&)>& holds) const {
  return std::ranges::min(series(holds)) != 0;
}

int64_t Call::fixed(const Measure& measure) const {
  const Series values = series(measure);
  if (!is_fixed(values)) refuse(follows_sizes);
  return values[0];
}

Name Call::size(const Measure& measure) const {
  const std::optional<Name> computed = translation_.sizes.compute(series(measure));
  if (!computed) refuse(follows_sizes);
  return *computed;
}

Name Call::output_shape(bool may_infer) const {
  const Shape& sizes = first().output();
  const auto along = [](int dim) { return [dim](const Site& at) { return at.output()[dim]; }; };
  Integers plain(sizes.begin(), sizes.end());
  for (int dim = 0; dim < sizes.size(); ++dim) {
    if (!is_fixed(series(along(dim)))) plain[dim] = -1;
  }
  may_infer = may_infer && sizes.numel() > 0;
  if (std::ranges::count(plain, -1) <= (may_infer ? 1 : 0)) return graph().integers(plain);

  Names parts;
  for (int dim = 0; dim < sizes.size(); ++dim) {
    const bool is_inferred = may_infer && !translation_.sizes.compute(series(along(dim)));
    parts.push_back(is_inferred ? graph().integers({-1}) : size(along(dim)));
    may_infer = may_infer && !is_inferred;
  }
  return parts.size() == 1 ? parts[0] : graph().add("Concat", parts, {{"axis", 0}});
}

std::string Call::text(std::string_view attribute, size_t place) const {
  std::string value = first().texts(attribute).at(place);
  if (!always([&](const Site& at) { return at.texts(attribute).at(place) == value; }))
    refuse(follows_sizes);
  return value;
}

double Call::real(std::string_view attribute, size_t place) const {
  return attribute_number<double>(text(attribute, place)).value_or(NAN);
}

int64_t Call::integer(std::string_view attribute) const {
  return fixed([&](const Site& at) { return at.integer(attribute); });
}

Integers Call::integers(std::string_view attribute) const {
  const std::string list = text(attribute);
  Integers values;
  for (const char *next = list.data(), *end = next + list.size(); next < end; ++next) {
    int64_t value = 0;
    const auto [after, error] = std::from_chars(next, end, value);
    if (error != std::errc()) continue;
    values.push_back(value);
    next = after;
  }
  return values;
}

Name Call::number(std::string_view attribute, DType dtype) const {
  const auto is_whole = [&](const Site& at) {
    const std::string value = at.texts(attribute).at(0);
    return value != "-0" && attribute_number<int64_t>(value).has_value();
  };
  if (!always(is_whole)) return graph().scalar(real(attribute), dtype);
  const Measure measure = [&](const Site& at) { return at.integer(attribute); };
  if (is_fixed(series(measure))) return graph().scalar(measure(first()), dtype);
  return graph().cast(graph().add("Squeeze", {size(measure)}), DType::int64, dtype);
}

bool Call::is_static() const {
  const std::vector<std::string> attributes = first().texts("");
  return always([&](const Site& at) {
    return at.output() == first().output() && at.texts("") == attributes;
  });
}

}  // namespace stretto::onnx
