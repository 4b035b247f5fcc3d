// The forms of factories, and of what reshapes, picks and reduces.

#include <algorithm>

#include "onnx/forms.h"

namespace stretto::onnx {
namespace {

Name filled_like_output(const Call& call, const Name& scalar) {
  return call.graph().add("Expand", {scalar, call.output_shape()});
}

Name zeros_like_output(const Call& call, DType dtype) {
  return filled_like_output(call, call.graph().scalar(0.0, dtype));
}

Names arange_form(const Call& call) {
  Graph& graph = call.graph();
  const auto whole = [&](int64_t value) { return graph.scalar(value, DType::int64); };
  const Name range =
      graph.add("Range", {whole(0), graph.add("Squeeze", {call.output_shape()}), whole(1)});
  return {graph.cast(range, DType::int64, call.output_type())};
}

Name drawn_like_output(const Call& call, const char* type) {
  return call.graph().add(type, {zeros_like_output(call, call.output_type())});
}

Names bernoulli_form(const Call& call) {
  Graph& graph = call.graph();
  const auto value = [&](double number) { return graph.scalar(number, call.output_type()); };
  const Name is_chosen = graph.add(
      "Less", {drawn_like_output(call, "RandomUniformLike"), value(call.real("value", 0))});
  return {graph.add("Where", {is_chosen, value(call.real("value", 1)), value(0)})};
}

Names reshape_form(const Call& call) {
  NodeAttributes attributes;
  if (call.first().output().numel() == 0) attributes["allowzero"] = 1;
  return {call.graph().add("Reshape", {call.input(0), call.output_shape(true)}, attributes)};
}

Names slice_form(const Call& call) {
  Graph& graph = call.graph();
  const auto dim = static_cast<int>(call.integer("dim"));
  const int64_t step = call.integer("step");
  const auto start = [](const Site& at) { return at.integer("start"); };
  const auto end = [&](const Site& at) { return start(at) + at.integer("length") * step; };
  const bool takes_rest = call.always([&](const Site& at) { return end(at) >= at.input(0)[dim]; });
  const auto last = [&] {
    if (step == 1) return call.size(end);
    const Name length = call.size([](const Site& at) { return at.integer("length"); });
    return graph.add("Add", {call.size(start), graph.add("Mul", {length, graph.integers({step})})});
  };
  return {graph.add(
      "Slice", {call.input(0), call.size(start), takes_rest ? graph.integers({INT64_MAX}) : last(),
                graph.integers({dim}), graph.integers({step})})};
}

Names concatenate_form(const Call& call) {
  Names parts;
  for (size_t i = 0; i < call.input_count(); ++i)
    parts.push_back(call.input(i, call.output_type()));
  return {call.graph().add("Concat", parts, {{"axis", call.integer("dim")}})};
}

Names gather_form(const Call& call) {
  Graph& graph = call.graph();
  const int64_t dim = call.integer("dim");
  // index_select spreads its indices over the other dimensions, and Gather has no need of that.
  const std::optional<Call> spread = call.maker(1, "expand");
  const auto is_one_line = [&](const Site& at) {
    const Shape& line = at.input(0);
    return line.size() == at.output().size() && line.numel() == line[static_cast<int>(dim)] &&
           line.numel() == at.output()[static_cast<int>(dim)];
  };
  const auto takes_whole_slices = [&](const Site& at) {
    Shape shape = at.output();
    shape[static_cast<int>(dim)] = at.input(0)[static_cast<int>(dim)];
    return shape == at.input(0);
  };
  if (!spread || !spread->always(is_one_line) || !call.always(takes_whole_slices))
    return {graph.add("GatherElements", {call.input(0), call.input(1)}, {{"axis", dim}})};
  const Name line = graph.add("Reshape", {spread->input(0), graph.integers({-1})});
  return {graph.add("Gather", {call.input(0), line}, {{"axis", dim}})};
}

Names scatter_add_form(const Call& call) {
  return computed_for(call, [&](DType type) {
    return call.graph().add(
        "ScatterElements",
        {call.has_input(2) ? call.input(2, type) : zeros_like_output(call, type), call.input(1),
         call.input(0, type)},
        {{"axis", call.integer("dim")}, {"reduction", "add"}});
  });
}

Names wrap_indices_form(const Call& call) {
  Graph& graph = call.graph();
  const Name index = call.input(0);
  return {
      graph.add("Where", {graph.add("Less", {index, graph.scalar(0.0, DType::int64)}),
                          graph.add("Add", {index, call.number("size", DType::int64)}), index})};
}

Form reduction(const char* type) {
  return [type](const Call& call) {
    Integers dims = call.integers("dims");
    const int rank = call.first().input(0).size();
    for (int64_t& dim : dims) dim += dim < 0 ? rank : 0;
    return computed_for(call, [&](DType dtype) {
      Names inputs{call.input(0, dtype)};
      if (rank == 0) return inputs[0];
      if (!dims.empty()) inputs.push_back(call.graph().integers(dims));
      return call.graph().add(type, inputs, {{"keepdims", call.integer("keepdim")}});
    });
  };
}

Form place_of_extreme(const char* type) {
  return [type](const Call& call) -> Names {
    return {
        call.graph().add(type, {call.input(0, arithmetic_type(call.input_type(0)))},
                         {{"axis", call.integer("dim")}, {"keepdims", call.integer("keepdim")}})};
  };
}

Form along_axis(const char* type) {
  return [type](const Call& call) -> Names {
    Names inputs;
    for (size_t i = 0; i < call.input_count(); ++i) inputs.push_back(call.input(i));
    return {call.graph().add(type, inputs, {{"axis", call.integer("dim")}})};
  };
}

/// TopK keeps equal elements in their order, as the operation does.
Names argsort_form(const Call& call) {
  const int64_t dim = call.integer("dim");
  const Name count = call.size([&](const Site& at) { return at.output()[static_cast<int>(dim)]; });
  return {call.graph().add_with_outputs(
      2, "TopK", {call.input(0, arithmetic_type(call.input_type(0))), count},
      {{"axis", dim}, {"largest", call.integer("descending")}})[1]};
}

Names cumsum_form(const Call& call) {
  return {call.graph().add("CumSum", {call.input(0, call.output_type()),
                                      call.graph().scalar(call.integer("dim"), DType::int64)})};
}

}  // namespace

Forms array_forms() {
  using C = const Call&;
  return {
      {"empty", [](C call) -> Names { return {zeros_like_output(call, call.output_type())}; }},
      {"full",
       [](C call) -> Names {
         return {filled_like_output(call, call.number("value", call.output_type()))};
       }},
      {"arange", arange_form},
      {"rand", [](C call) -> Names { return {drawn_like_output(call, "RandomUniformLike")}; }},
      {"randn", [](C call) -> Names { return {drawn_like_output(call, "RandomNormalLike")}; }},
      {"bernoulli", bernoulli_form},

      {"to", [](C call) -> Names { return {call.input(0, call.output_type())}; }},
      {"narrow", [](C call) -> Names { return {call.input(0, call.output_type())}; }},
      {"reshape", reshape_form},
      {"permute",
       [](C call) -> Names {
         return {
             call.graph().add("Transpose", {call.input(0)}, {{"perm", call.integers("order")}})};
       }},
      {"expand", [](C call) -> Names { return {filled_like_output(call, call.input(0))}; }},
      {"slice", slice_form},
      {"concatenate", concatenate_form},

      {"gather", gather_form},
      {"embedding",
       [](C call) -> Names {
         return {call.graph().add("Gather", {call.input(0), call.input(1)})};
       }},
      {"scatter", along_axis("ScatterElements")},
      {"scatter_add", scatter_add_form},
      {"wrap_indices", wrap_indices_form},

      {"sum", reduction("ReduceSum")},
      {"mean", reduction("ReduceMean")},
      {"max", reduction("ReduceMax")},
      {"min", reduction("ReduceMin")},
      {"argmax", place_of_extreme("ArgMax")},
      {"argmin", place_of_extreme("ArgMin")},
      {"softmax", along_axis("Softmax")},
      {"log_softmax", along_axis("LogSoftmax")},
      {"argsort", argsort_form},
      {"cumsum", cumsum_form},
  };
}

}  // namespace stretto::onnx
