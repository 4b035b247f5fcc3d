#include "printing.h"

#include <vector>

#include "core/check.h"
#include "core/text.h"

namespace stretto {
namespace {

class Listing {
 public:
  explicit Listing(const BatchedTrace& program) : program_(program) {}

  std::string text() const {
    const FunctionTrace& traced = program_.traced;
    std::vector<std::string> inputs;
    inputs.reserve(traced.input_count);
    for (size_t id = 0; id < traced.input_count; ++id)
      inputs.push_back(declaration(static_cast<ValueId>(id)));
    std::string lines = fmt::format("program({}):\n", join(inputs));
    for (ValueId id = 0; id < std::ssize(traced.values); ++id) {
      if (traced.values[id].constant.defined())
        lines += fmt::format("  {} = constant\n", declaration(id));
    }
    for (size_t i = 0; i < traced.instructions.size(); ++i) lines += line(i);
    return lines + fmt::format("  return {}\n", join(names(traced.outputs)));
  }

 private:
  /// As a function of N, if it has a slope.
  template <class Number>
  std::string size_text(Number value, Number slope) const {
    if (slope == 0) return fmt::format("{}", value);
    const Number offset = value - slope * static_cast<Number>(program_.traced_size);
    return (slope == 1 ? "N" : fmt::format("{}*N", slope)) +
           (offset == 0 ? "" : fmt::format("{:+}", offset));
  }

  /// `slopes` may be null.
  std::string shape_text(const Shape& shape, const int64_t* slopes) const {
    std::vector<std::string> sizes;
    sizes.reserve(shape.size());
    for (int dim = 0; dim < shape.size(); ++dim)
      sizes.push_back(size_text(shape[dim], slopes != nullptr ? slopes[dim] : 0));
    return fmt::format("[{}]", join(sizes));
  }

  std::string declaration(ValueId id) const {
    const TensorSpec& spec = program_.traced.values[id].spec;
    const auto& slopes = program_.shape_slopes;
    return fmt::format("%{}: {}{}", id, spec.dtype,
                       shape_text(spec.shape, slopes.empty() ? nullptr : slopes[id].begin()));
  }

  static std::vector<std::string> names(std::vector<ValueId> ids) {
    while (!ids.empty() && ids.back() == no_value) ids.pop_back();
    std::vector<std::string> texts;
    texts.reserve(ids.size());
    for (const ValueId id : ids) texts.push_back(id == no_value ? "_" : fmt::format("%{}", id));
    return texts;
  }

  void add_attributes(const std::vector<Attribute>& attributes, const AttributeNumbers& slopes,
                      std::vector<std::string>& arguments) const {
    const bool varies = slopes != AttributeNumbers();
    size_t integer = 0;
    size_t real = 0;
    for (const auto& [name, value] : attributes) {
      std::string text;
      if (const auto* whole = std::get_if<int64_t*>(&value)) {
        text = size_text(**whole, varies ? slopes.integers[integer++] : 0);
      } else if (const auto* fraction = std::get_if<double*>(&value)) {
        text = size_text(**fraction, varies ? slopes.reals[real++] : 0);
      } else if (const auto* shape = std::get_if<Shape*>(&value)) {
        text = shape_text(**shape, varies ? slopes.integers.data() + integer : nullptr);
        integer += (*shape)->size();
      } else {
        text = std::get<std::string>(value);
      }
      arguments.push_back(fmt::format("{}={}", name, text));
    }
  }

  std::string line(size_t index) const {
    const Instruction& instruction = program_.traced.instructions[index];
    std::vector<std::string> results;
    results.reserve(instruction.outputs.size());
    for (const ValueId id : instruction.outputs) results.push_back(declaration(id));
    std::vector<std::string> arguments = names(instruction.inputs);
    instruction.operation.with_attributes([&](const std::vector<Attribute>& attributes) {
      add_attributes(
          attributes,
          program_.attribute_slopes.empty() ? AttributeNumbers() : program_.attribute_slopes[index],
          arguments);
    });
    return fmt::format("  {} = {}({})\n", join(results), instruction.operation.name(),
                       join(arguments));
  }

  const BatchedTrace& program_;
};

}  // namespace

std::string listing_of(const BatchedTrace& program) { return Listing(program).text(); }

}  // namespace stretto
