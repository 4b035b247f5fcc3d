#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "core/check.h"
#include "core/text.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"

namespace stretto {
namespace {

/// A tensor with a label for each dimension. Those that an ellipsis stands for have labels below
/// every letter, which count from the right.
struct Labelled {
  Tensor tensor;
  std::string labels;

  int dim_of(char label) const { return static_cast<int>(labels.find(label)); }
};

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string ellipsis_labels(int count) {
  std::string labels;
  for (int i = Shape::max_rank - count; i < Shape::max_rank; ++i)
    labels += static_cast<char>('0' + i);
  return labels;
}

/// `term` with its ellipsis, if any, replaced by `count` labels.
std::string spelled_out(std::string term, int count) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(
      std::ranges::all_of(term, [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; }),
      "a term may have only letters and one ellipsis");
  return dots != std::string::npos ? term.insert(dots, ellipsis_labels(count)) : term;
}

/// Takes the diagonal for each label that repeats.
Labelled labelled(const std::string& term, const Tensor& operand) {
  const int letters =
      static_cast<int>(term.size()) - (term.find("...") != std::string::npos ? 3 : 0);
  Labelled x{operand, spelled_out(term, std::max(operand.dim() - letters, 0))};
  require(std::ssize(x.labels) == operand.dim(), "the term {} does not fit shape {}",
          in_quotes(term), operand.shape());
  for (const char label : std::string(x.labels)) {
    for (int first = x.dim_of(label), last = 0;
         (last = static_cast<int>(x.labels.rfind(label))) != first; first = x.dim_of(label)) {
      require(x.tensor.size(first) == x.tensor.size(last),
              "the dimensions {} of shape {} differ in size", label, operand.shape());
      x.tensor = diagonal(x.tensor, 0, first, last);
      x.labels.erase(last, 1).erase(first, 1).push_back(label);
    }
  }
  return x;
}

/// Sums over the labels that are not `kept`.
Labelled summed(const Labelled& x, std::string_view kept) {
  Labelled result{x.tensor, {}};
  Shape dims;
  for (const char label : x.labels)
    has_label(kept, label) ? result.labels.push_back(label) : dims.push_back(x.dim_of(label));
  if (!dims.empty()) result.tensor = sum(x.tensor, dims);
  return result;
}

Tensor in_order(const Labelled& x, std::string_view labels) {
  Shape order;
  for (const char label : labels) order.push_back(x.dim_of(label));
  return permute(x.tensor, order);
}

/// One batched matrix product.
Labelled contracted(Labelled a, Labelled b, const std::string& kept,
                    const std::map<char, int64_t>& sizes) {
  a = summed(a, kept + b.labels);
  b = summed(b, kept + a.labels);
  std::string batch;
  std::string rows;
  std::string terms;
  std::string columns;
  for (const char label : a.labels)
    (!has_label(b.labels, label) ? rows : has_label(kept, label) ? batch : terms) += label;
  for (const char label : b.labels) {
    if (!has_label(a.labels, label)) columns += label;
  }
  const auto shape_of = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  };
  const auto as_matrices = [&](const Labelled& x, const std::string& down,
                               const std::string& across) {
    return reshape(in_order(x, batch + down + across),
                   {shape_of(batch).numel(), shape_of(down).numel(), shape_of(across).numel()});
  };
  const Tensor left = as_matrices(a, rows, terms);
  const Tensor right = as_matrices(b, terms, columns);
  const std::string labels = batch + rows + columns;
  return {reshape(terms.empty() ? left * right : matmul(left, right), shape_of(labels)), labels};
}

/// Also drops the dimensions of size 1 that are broadcast.
std::map<char, int64_t> sizes_of_labels(std::vector<Labelled>& operands) {
  std::map<char, int64_t> sizes;
  for (const Labelled& x : operands) {
    for (const char label : x.labels) {
      const int64_t own = x.tensor.size(x.dim_of(label));
      int64_t& size = sizes.try_emplace(label, own).first->second;
      require(own == size || own == 1 || size == 1, "{} has the sizes {} and {}",
              label < 'A' ? "a dimension of the ellipsis" : std::string(1, label), size, own);
      if (size == 1) size = own;
    }
  }
  for (Labelled& x : operands) {
    for (int dim = x.tensor.dim() - 1; dim >= 0; --dim) {
      if (x.tensor.size(dim) == sizes[x.labels[dim]]) continue;
      x.tensor = squeeze(x.tensor, dim);
      x.labels.erase(dim, 1);
    }
  }
  return sizes;
}

Tensor sum_of_products(std::string equation, const Tensors& tensors) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string inputs = equation.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(tensors),
          "it has {} terms, and there are {} operands", std::ranges::count(inputs, ',') + 1,
          tensors.size());
  std::vector<Labelled> operands;
  for (size_t start = 0; const Tensor& x : tensors) {
    const size_t end = inputs.find(',', start);
    operands.push_back(labelled(inputs.substr(start, end - start), x));
    start = end + 1;
  }
  const std::map<char, int64_t> sizes = sizes_of_labels(operands);

  // Without an arrow, the result has the ellipsis, and in order the letters that occur once.
  std::string term = "...";
  int broadcast_dims = 0;
  for (const auto& [label, size] : sizes) {
    if (label < 'A') ++broadcast_dims;
    if (std::ranges::count(inputs, label) == 1) term += label;
  }
  const std::string output =
      spelled_out(arrow != std::string::npos ? equation.substr(arrow + 2) : term, broadcast_dims);
  for (const char label : output) {
    require(sizes.contains(label) && std::ranges::count(output, label) == 1,
            "{} must occur in an operand, and only once in the result", label);
  }

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string kept = output;
    for (size_t later = i + 1; later < operands.size(); ++later) kept += operands[later].labels;
    result = contracted(result, operands[i], kept, sizes);
  }
  return in_order(summed(result, output), output);
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  Tensors narrow = operands;
  autocast_inputs(AutocastRule::narrow, narrow);
  const Autocast off(std::nullopt);
  return as_part_of(fmt::format("einsum {}", in_quotes(equation)),
                    [&] { return sum_of_products(std::string(equation), narrow); });
}

}  // namespace stretto
