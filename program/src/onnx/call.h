#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "onnx/graph.h"
#include "onnx/sizes.h"
#include "trace.h"

namespace stretto::onnx {

/// The probes of a function, and the graph that is being made of them.
struct Translation {
  /// A value of the traces. Those that an operation only passes on share one.
  struct Slot {
    Name name{};        ///< For a constant, it is empty until the graph needs it.
    Tensor constant{};  ///< In the graph's type.
    std::string wanted_name = "constant";
  };

  explicit Translation(std::vector<FunctionTrace> traces);
  Name name_of(ValueId id);
  Series series_of(ValueId id, int dim) const;

  std::vector<FunctionTrace> probes;
  Graph graph;
  Sizes sizes{graph};
  std::vector<std::shared_ptr<Slot>> slots;
  std::vector<std::optional<size_t>> makers;  ///< The instruction that gives each value.
};

/// An instruction in one probe.
struct Site {
  const Shape& input(size_t index) const { return trace.values[call.inputs[index]].spec.shape; }
  const Shape& output() const { return trace.values[call.outputs[0]].spec.shape; }
  /// Of each attribute of that name, or with an empty name of all.
  std::vector<std::string> texts(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name, size_t place) const;

  const FunctionTrace& trace;
  const Instruction& call;
};

/// An instruction in all the probes: what its ONNX form is told.
class Call {
 public:
  using Measure = std::function<int64_t(const Site&)>;

  Call(Translation& translation, size_t index) : translation_(translation), index_(index) {}

  Graph& graph() const { return translation_.graph; }
  std::string_view name() const { return first().call.operation.name(); }
  [[noreturn]] void refuse(std::string_view reason) const;

  size_t input_count() const { return first().call.inputs.size(); }
  bool has_input(size_t index) const;
  /// Empty if it is left out.
  Name input(size_t index) const;
  Name input(size_t index, DType dtype) const;
  DType input_type(size_t index) const;
  DType output_type() const;
  /// The call that gives an input, if it is of that name.
  std::optional<Call> maker(size_t input, std::string_view name) const;

  /// For ranks, and for sizes that cannot be dynamic.
  Site first() const { return site(0); }
  Series series(const Measure& measure) const;
  bool always(const std::function<bool(const Site&)>& holds) const;
  /// Refuses one that changes with the dynamic sizes.
  int64_t fixed(const Measure& measure) const;
  /// An int64 [1], or [rank], which may change with them.
  Name size(const Measure& measure) const;
  /// With `may_infer`, one size may be -1.
  Name output_shape(bool may_infer = false) const;

  // Attributes, which must be fixed. `place` counts among those of one name.
  bool has(std::string_view attribute) const { return !first().texts(attribute).empty(); }
  std::string text(std::string_view attribute, size_t place = 0) const;
  bool flag(std::string_view attribute) const { return text(attribute) == "true"; }
  double real(std::string_view attribute, size_t place = 0) const;
  int64_t integer(std::string_view attribute) const;
  /// From a Shape or a Size2d.
  Integers integers(std::string_view attribute) const;
  /// As a scalar. A whole number may change with the dynamic sizes.
  Name number(std::string_view attribute, DType dtype) const;

  /// Whether its attributes and its results' shapes are the same in every probe.
  bool is_static() const;

 private:
  Site site(size_t probe) const;

  Translation& translation_;
  size_t index_;
};

}  // namespace stretto::onnx
