// The forms of products, convolutions, filters, norms and recurrent layers.

#include "onnx/forms.h"
#include "stretto/autograd/ops.h"

namespace stretto::onnx {
namespace {

Names product_form(const Call& call) {
  Graph& graph = call.graph();
  const bool is_linear = call.name() == "linear";
  if (is_linear && call.first().input(0).size() == 2 && is_floating(call.output_type())) {
    Names inputs{call.input(0), call.input(1)};
    if (call.has_input(2)) inputs.push_back(call.input(2));
    return {graph.add("Gemm", inputs, {{"transB", 1}})};
  }
  return computed_for(call, [&](DType type) {
    const Name right = call.input(1, type);
    const Name y = graph.add(
        "MatMul",
        {call.input(0, type),
         is_linear ? graph.add("Transpose", {right}, {{"perm", Integers{1, 0}}}) : right});
    return call.has_input(2) ? graph.add("Add", {y, call.input(2, type)}) : y;
  });
}

/// What convolutions and poolings share.
NodeAttributes window_of(const Call& call) {
  const Integers padding = call.integers("padding");
  NodeAttributes attributes{{"strides", call.integers("stride")},
                            {"pads", Integers{padding[0], padding[1], padding[0], padding[1]}}};
  if (call.has("dilation")) attributes["dilations"] = call.integers("dilation");
  if (call.has("groups")) attributes["group"] = call.integer("groups");
  if (call.has("kernel_size")) attributes["kernel_shape"] = call.integers("kernel_size");
  return attributes;
}

Names convolution_form(const Call& call) {
  Names inputs{call.input(0), call.input(1)};
  if (call.has_input(2)) inputs.push_back(call.input(2));
  return {call.graph().add("Conv", inputs, window_of(call))};
}

Names transposed_convolution_form(const Call& call) {
  const Integers stride = call.integers("stride");
  const Integers padding = call.integers("padding");
  const Integers dilation = call.integers("dilation");
  const auto more = [&](int axis) {
    return call.fixed([&](const Site& at) {
      const int64_t reach = dilation[axis] * (at.input(1)[axis + 2] - 1) + 1;
      return at.output()[axis + 2] + 2 * padding[axis] - reach -
             (at.input(0)[axis + 2] - 1) * stride[axis];
    });
  };
  NodeAttributes attributes = window_of(call);
  attributes["output_padding"] = Integers{more(0), more(1)};
  return {call.graph().add("ConvTranspose", {call.input(0), call.input(1)}, attributes)};
}

Names pooled(const Call& call, const char* type, NodeAttributes attributes) {
  Graph& graph = call.graph();
  const Integers size = call.integers("kernel_size");
  const Integers stride = call.integers("stride");
  const Integers padding = call.integers("padding");
  const Integers dilation = call.has("dilation") ? call.integers("dilation") : Integers{1, 1};
  const auto fits = [&](const Site& at, int axis) {
    return (at.output()[axis + 2] - 1) * stride[axis] + dilation[axis] * (size[axis] - 1) <
           at.input(0)[axis + 2] + 2 * padding[axis];
  };
  const bool rounds_up = !call.always([&](const Site& at) { return fits(at, 0) && fits(at, 1); });
  attributes.merge(window_of(call));
  attributes["ceil_mode"] = rounds_up ? 1 : 0;
  const Name y = graph.add(type, {call.input(0)}, attributes);
  const Integers plane{call.first().output()[2], call.first().output()[3]};
  if (!rounds_up || !call.always([&](const Site& at) {
        return plane == Integers{at.output()[2], at.output()[3]};
      }))
    return {y};
  // Runtimes differ on whether a last window that is all padding counts.
  return {graph.add("Slice",
                    {y, graph.integers({0, 0}), graph.integers(plane), graph.integers({2, 3})})};
}

Names max_pool_form(const Call& call) { return pooled(call, "MaxPool", {}); }

Names average_pool_form(const Call& call) {
  return pooled(call, "AveragePool", {{"count_include_pad", call.integer("count_padding")}});
}

/// Its windows differ in size, which only a product with a matrix can follow.
Names adaptive_average_form(const Call& call) {
  Graph& graph = call.graph();
  const Integers size = call.integers("size");
  if (size == Integers{1, 1}) return {graph.add("GlobalAveragePool", {call.input(0)})};
  const auto averages = [&](int axis) {
    const auto whole = [&](int64_t value) { return graph.scalar(value, DType::int64); };
    const Name inputs =
        graph.add("Squeeze", {call.size([&](const Site& at) { return at.input(0)[axis + 2]; })});
    const Tensor outputs = arange(size[axis]).unsqueeze(axis == 0 ? 1 : 0);
    const auto bound = [&](const Tensor& index, int64_t rounding) {
      const Name scaled = graph.add("Mul", {graph.constant(index), inputs});
      return graph.add("Div", {graph.add("Add", {scaled, whole(rounding)}), whole(size[axis])});
    };
    const Name begin = bound(outputs, 0);
    const Name end = bound(outputs + 1, size[axis] - 1);
    const Name places = graph.add(
        "Unsqueeze", {graph.add("Range", {whole(0), inputs, whole(1)}), graph.integers({axis})});
    const Name is_inside = graph.add(
        "And", {graph.add("LessOrEqual", {begin, places}), graph.add("Less", {places, end})});
    return graph.add(
        "Div", {graph.cast(is_inside, DType::boolean, call.output_type()),
                graph.cast(graph.add("Sub", {end, begin}), DType::int64, call.output_type())});
  };
  return {graph.add("MatMul", {graph.add("MatMul", {averages(0), call.input(0)}), averages(1)})};
}

Names blur_form(const Call& call) {
  const int64_t channels = call.fixed([](const Site& at) { return at.output()[1]; });
  const Tensor taps = to(tensor({0.25, 0.5, 0.25}), call.output_type());
  return {call.graph().add(
      "Conv",
      {call.input(0), call.graph().constant(expand(outer(taps, taps), {channels, 1, 3, 3}))},
      {{"group", channels}, {"strides", call.integers("stride")}, {"pads", Integers(4, 1)}})};
}

/// Resize rounds in its own way, which could choose another neighbour than the operation does.
Name nearest_along(const Call& call, const Name& x, int axis, bool follows_sizes) {
  Graph& graph = call.graph();
  const auto real = [&](double value) { return graph.scalar(value, DType::float32); };
  const auto count = [&](const Call::Measure& measure) {
    return graph.cast(graph.add("Squeeze", {call.size(measure)}), DType::int64, DType::float32);
  };
  const Name inputs = count([&](const Site& at) { return at.input(0)[axis + 2]; });
  const Name outputs = count([&](const Site& at) { return at.output()[axis + 2]; });
  const Name step =
      follows_sizes ? graph.add("Div", {inputs, outputs}) : real(call.real("step", axis));
  const Name places = graph.add("Mul", {graph.add("Range", {real(0), outputs, real(1)}), step});
  const Name inside = graph.add("Min", {places, graph.add("Sub", {inputs, real(1)})});
  return graph.add("Gather", {x, graph.cast(inside, DType::float32, DType::int64)},
                   {{"axis", axis + 2}});
}

Names interpolate_form(const Call& call) {
  Graph& graph = call.graph();
  const auto on_both_axes = [&](const auto& holds) {
    return call.always([&](const Site& at) { return holds(at, 0) && holds(at, 1); });
  };
  const auto ratio = [](const Site& at, int axis, int64_t less) {
    return static_cast<double>(at.input(0)[axis + 2] - less) /
           static_cast<double>(at.output()[axis + 2] - less);
  };
  const bool follows_sizes = on_both_axes([&](const Site& at, int axis) {
    return at.real("step", axis) == ratio(at, axis, 0) &&
           at.real("origin", axis) == (ratio(at, axis, 0) - 1) / 2;
  });
  const auto resized = [&](const NodeAttributes& how) -> Names {
    return {graph.add("Resize", {call.input(0), "", "", call.output_shape()}, how)};
  };
  const char* coordinates = "coordinate_transformation_mode";
  if (call.text("filter") == "nearest") {
    if (follows_sizes && on_both_axes([](const Site& at, int axis) {
          return at.output()[axis + 2] % at.input(0)[axis + 2] == 0;
        }))
      return resized({{coordinates, "asymmetric"}, {"nearest_mode", "floor"}});
    return {nearest_along(call, nearest_along(call, call.input(0), 0, follows_sizes), 1,
                          follows_sizes)};
  }
  if (follows_sizes) return resized({{"mode", "linear"}});
  if (on_both_axes([](const Site& at, int axis) { return at.real("origin", axis) == 0; }))
    return resized({{"mode", "linear"}, {coordinates, "align_corners"}});
  const Tensor scales = tensor({1.0, 1.0, 1 / call.real("step", 0), 1 / call.real("step", 1)});
  return {graph.add("Resize", {call.input(0), "", graph.constant(to(scales, DType::float32))},
                    {{"mode", "linear"}})};
}

Form filter_form(const Form& form) {
  return [form](const Call& call) {
    if (call.flag("transposed")) call.refuse("it is the gradient of a filter");
    return form(call);
  };
}

Name parameter_or(const Call& call, size_t input, double usual, int dim) {
  if (call.has_input(input)) return call.input(input, call.output_type());
  const int64_t channels = call.fixed([&](const Site& at) { return at.output()[dim]; });
  return call.graph().constant(full({channels}, usual, {call.output_type()}));
}

/// Its inputs are the images and those of one stage of a chain.
Names batch_norm_form(const Call& call) {
  constexpr size_t weight = 3;
  constexpr size_t running_mean = 6;
  Graph& graph = call.graph();
  if (call.flag("training") && call.has_input(running_mean))
    call.refuse("it is in training mode, and updates its statistics; call eval() on the model");
  Name centre = call.input(running_mean, call.output_type());
  Name variance = call.input(running_mean + 1, call.output_type());
  if (centre.empty()) {
    const auto mean_of = [&](const Name& x, int64_t keeps) {
      return graph.add("ReduceMean", {x, graph.integers({0, 2, 3})}, {{"keepdims", keeps}});
    };
    const Name centred = graph.add("Sub", {call.input(0), mean_of(call.input(0), 1)});
    centre = mean_of(call.input(0), 0);
    variance = mean_of(graph.add("Mul", {centred, centred}), 0);
  }
  return {graph.add("BatchNormalization",
                    {call.input(0), parameter_or(call, weight, 1, 1),
                     parameter_or(call, weight + 1, 0, 1), centre, variance},
                    {{"epsilon", call.real("eps")}})};
}

Names layer_norm_form(const Call& call) {
  Graph& graph = call.graph();
  const int last = call.first().output().size() - 1;
  const Name sum =
      call.has_input(1) ? graph.add("Add", {call.input(0), call.input(1)}) : call.input(0);
  return {graph.add("LayerNormalization",
                    {sum, parameter_or(call, 2, 1, last), parameter_or(call, 3, 0, last)},
                    {{"epsilon", call.real("eps")}}),
          sum};
}

/// Its inputs are the projected ones, the first h and c, the weight, `is_real`, and a GRU's bias.
Names recurrent_form(const Call& call) {
  Graph& graph = call.graph();
  const bool is_lstm = call.name() == "lstm_steps";
  const std::optional<Call> projection = call.maker(0, "linear");  // ONNX does that itself.
  if (!projection) call.refuse("its inputs do not come from a linear layer");
  const int64_t hidden = call.first().input(1)[1];
  const auto at = [&](int64_t axis) { return graph.integers({axis}); };

  std::vector<int64_t> rows;  // From PyTorch's order of the gates to ONNX's.
  for (const int64_t gate : is_lstm ? Integers{0, 3, 1, 2} : Integers{1, 0, 2}) {
    for (int64_t row = 0; row < hidden; ++row) rows.push_back(gate * hidden + row);
  }
  const auto reordered = [&](const Name& x) {
    return x.empty()
               ? graph.constant(zeros({1, std::ssize(rows)}, {call.output_type()}))
               : graph.add("Unsqueeze", {graph.add("Gather", {x, graph.integers(rows)}), at(0)});
  };
  const Name biases = graph.add(
      "Concat", {reordered(projection->input(2)), reordered(call.input(5))}, {{"axis", 1}});
  const Name counts =  // [N, 1]
      call.has_input(4)
          ? graph.add("ReduceSum", {call.input(4, DType::int32), at(0)}, {{"keepdims", 0}})
          : Name();
  Names inputs{projection->input(0),
               reordered(projection->input(1)),
               reordered(call.input(3)),
               biases,
               counts.empty() ? counts : graph.add("Squeeze", {counts, at(1)}),
               graph.add("Unsqueeze", {call.input(1), at(0)})};
  NodeAttributes attributes{{"hidden_size", hidden},
                            {"direction", call.flag("reverse") ? "reverse" : "forward"}};
  if (is_lstm) inputs.push_back(graph.add("Unsqueeze", {call.input(2), at(0)}));
  if (!is_lstm) attributes["linear_before_reset"] = 1;
  const Names results =
      graph.add_with_outputs(is_lstm ? 3 : 2, is_lstm ? "LSTM" : "GRU", inputs, attributes);

  // Where ONNX gives zeros for padding, the operation keeps the state.
  const auto last = [&](size_t state) {
    Name reached = graph.add("Squeeze", {results[state], at(0)});
    if (counts.empty()) return reached;
    return graph.add(
        "Where", {graph.cast(counts, DType::int32, DType::boolean), reached, call.input(state)});
  };
  Names outputs{graph.add("Squeeze", {results[0], at(1)})};
  if (!counts.empty())
    outputs[0] = graph.add(
        "Where", {call.input(4), outputs[0], call.flag("reverse") ? call.input(1) : last(1)});
  if (is_lstm) outputs.push_back(last(2));
  return outputs;
}

}  // namespace

Forms layer_forms() {
  return {{"linear", product_form},
          {"matmul", product_form},
          {"conv2d", convolution_form},
          {"conv2d_input_gradient", transposed_convolution_form},
          {"max_pool2d", max_pool_form},
          {"avg_pool2d", filter_form(average_pool_form)},
          {"adaptive_avg_pool2d", filter_form(adaptive_average_form)},
          {"blur2d", filter_form(blur_form)},
          {"interpolate", filter_form(interpolate_form)},
          {"batch_norm", batch_norm_form},
          {"layer_norm", layer_norm_form},
          {"lstm_steps", recurrent_form},
          {"gru_steps", recurrent_form}};
}

}  // namespace stretto::onnx
