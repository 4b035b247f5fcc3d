#include "batching.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/check.h"
#include "core/memory/storage.h"

namespace stretto {
namespace {

// Both are beyond any size at which a model might switch its method. The first is a prime, and the
// second a multiple of all the usual sizes of a chunk.
constexpr int64_t large_odd_size = 1'000'003;
constexpr int64_t large_round_size = 256 * 9 * 25 * 7;

/// Calls `integer` and `real` with each number of the attributes, and `fixed` with the rest.
void visit_attributes(const std::vector<Attribute>& attributes, const auto& integer,
                      const auto& real, const auto& fixed) {
  for (const auto& [name, value] : attributes) {
    fixed(name);
    if (const auto* field = std::get_if<int64_t*>(&value)) integer(**field);
    if (const auto* field = std::get_if<double*>(&value)) real(**field);
    if (const auto* text = std::get_if<std::string>(&value)) fixed(*text);
    if (const auto* field = std::get_if<Shape*>(&value)) {
      // NOLINTNEXTLINE(modernize-loop-convert): the iterators of a Shape are read-only.
      for (int dim = 0; dim < (*field)->size(); ++dim) integer((**field)[dim]);
    }
  }
}

struct Signature {
  explicit Signature(const Operation& operation) : text(operation.name()) {
    operation.with_attributes([&](const std::vector<Attribute>& attributes) {
      visit_attributes(
          attributes, [&](int64_t value) { numbers.integers.push_back(value); },
          [&](double value) { numbers.reals.push_back(value); },
          [&](std::string_view part) { text.append(" ").append(part); });
    });
  }

  bool differs_only_in_numbers(const Signature& other) const {
    return text == other.text && numbers.integers.size() == other.numbers.integers.size() &&
           numbers.reals.size() == other.numbers.reals.size();
  }

  std::string text;
  AttributeNumbers numbers;
};

/// Throws unless the two differ only in their shapes and in the numbers of their attributes.
void check_same_structure(const FunctionTrace& a, const FunctionTrace& b) {
  check_same_operations(a, b);
  const auto is_same_call = [](const Instruction& x, const Instruction& y) {
    return Signature(x.operation).differs_only_in_numbers(Signature(y.operation));
  };
  require(std::ranges::equal(a.instructions, b.instructions, is_same_call),
          "it applies other operations");
}

AttributeNumbers slopes_between(const Operation& traced, const Operation& next) {
  const AttributeNumbers from = Signature(traced).numbers;
  AttributeNumbers slopes = Signature(next).numbers;
  if (slopes.integers == from.integers && have_same_bits(slopes.reals, from.reals)) return {};
  for (size_t i = 0; i < from.integers.size(); ++i) slopes.integers[i] -= from.integers[i];
  for (size_t i = 0; i < from.reals.size(); ++i)
    slopes.reals[i] = slopes.reals[i] == from.reals[i] ? 0 : slopes.reals[i] - from.reals[i];
  return slopes;
}

void find_slopes(BatchedTrace& batched, const FunctionTrace& next) {
  const FunctionTrace& traced = batched.traced;
  check_same_structure(traced, next);
  for (size_t i = 0; i < traced.instructions.size(); ++i)
    batched.attribute_slopes.push_back(
        slopes_between(traced.instructions[i].operation, next.instructions[i].operation));
  for (size_t id = 0; id < traced.values.size(); ++id) {
    Shape& slopes = batched.shape_slopes.emplace_back(next.values[id].spec.shape);
    for (int dim = 0; dim < slopes.size(); ++dim) slopes[dim] -= traced.values[id].spec.shape[dim];
  }
}

void check_prediction(const BatchedTrace& batched, const FunctionTrace& actual, int64_t size) {
  check_same_structure(batched.traced, actual);
  for (size_t i = 0; i < actual.instructions.size(); ++i) {
    const Operation& operation = actual.instructions[i].operation;
    const AttributeNumbers predicted = Signature(batched.operation(i, size)).numbers;
    const AttributeNumbers numbers = Signature(operation).numbers;
    require(
        predicted.integers == numbers.integers && have_same_bits(predicted.reals, numbers.reals),
        "it gives {} a number that is not linear in the batch size", operation.name());
  }
}

}  // namespace

BatchedTrace::BatchedTrace(const TracedFunction& function, const Tensors& examples) {
  std::vector<TensorSpec> specs;
  for (const Tensor& example : examples) specs.push_back(spec_of(example));
  traced = record_function(function, specs);
  if (!examples.empty() && examples[0].dim() > 0) traced_size = examples[0].size(0);
  for (const Tensor& example : examples)
    is_batched.push_back(traced_size > 0 && example.dim() > 0 && example.size(0) == traced_size);
  if (traced_size == 0) return;

  const auto holds_at = [&](int64_t size) {
    for (size_t i = 0; i < specs.size(); ++i) {
      if (is_batched[i]) specs[i].shape[0] = size;
    }
    try {
      const FunctionTrace actual = record_function(function, specs);
      shape_slopes.empty() ? find_slopes(*this, actual) : check_prediction(*this, actual, size);
      return true;
    } catch (const std::exception& error) {
      limitation = fmt::format("at a batch size of {}, the traced function does something else: {}",
                               size, error.what());
      return false;
    }
  };
  if (!holds_at(traced_size + 1) || !holds_at(large_odd_size) || !holds_at(large_round_size)) {
    attribute_slopes.clear();
    shape_slopes.clear();
  } else if (traced_size > 2 && !holds_at(2)) {
    smallest_size = traced_size;
  } else if (traced_size > 1 && !holds_at(1)) {
    smallest_size = 2;
  }

  for (const auto& [spec, constant, version] : traced.values) {
    require(!constant.defined() || constant.storage()->version() == version,
            "trace: the function changes a tensor of shape {} in place, which a Program cannot do",
            spec.shape);
  }
}

int64_t BatchedTrace::batch_size_of(const Tensors& inputs) const {
  require(inputs.size() == traced.input_count, "the program takes {} inputs, not {}",
          traced.input_count, inputs.size());
  const int64_t size = traced_size > 0 && inputs[0].dim() > 0 ? inputs[0].size(0) : traced_size;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorSpec wanted = traced.values[i].spec;
    if (is_batched[i]) wanted.shape[0] = size;
    require(spec_of(inputs[i]) == wanted,
            "input {} of the program must be {} of shape {} on {}, not {} of shape {} on {}", i,
            wanted.dtype, wanted.shape, wanted.device, inputs[i].dtype(), inputs[i].shape(),
            inputs[i].device());
  }
  if (size == traced_size) return size;
  require(size > 0, "the program cannot take an empty batch");
  require(!shape_slopes.empty() && size >= smallest_size,
          "the program was traced at a batch size of {} and cannot take {}: {}", traced_size, size,
          limitation);
  return size;
}

Operation BatchedTrace::operation(size_t instruction, int64_t batch_size) const {
  const Operation& original = traced.instructions[instruction].operation;
  const int64_t more = batch_size - traced_size;
  if (more == 0 || attribute_slopes[instruction] == AttributeNumbers()) return original;
  return original.with_attributes([&](const std::vector<Attribute>& attributes) {
    auto integer = attribute_slopes[instruction].integers.begin();
    auto real = attribute_slopes[instruction].reals.begin();
    visit_attributes(
        attributes, [&](int64_t& value) { value += *integer++ * more; },
        [&](double& value) { value += *real++ * static_cast<double>(more); },
        [](std::string_view) {});
  });
}

}  // namespace stretto
