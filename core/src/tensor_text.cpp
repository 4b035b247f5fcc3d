// Tensors as text, laid out as PyTorch prints them.

#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "stretto/core/tensor.h"

namespace stretto {
namespace {

constexpr std::string_view opening = "tensor(";
constexpr int64_t most_shown_in_full = 1000;
constexpr int64_t shown_at_each_end = 3;
constexpr int64_t line_width = 80;

class TensorText {
 public:
  explicit TensorText(const Tensor& x) : is_abridged_(x.numel() > most_shown_in_full) {
    Tensors elements;
    gather(x, elements);
    if (is_floating(x.dtype())) choose_notation(elements);
    for (const Tensor& element : elements) {
      if (std::isfinite(element.item())) width_ = std::max(width_, std::ssize(number(element)));
    }
  }

  /// `indent` is the column of its first bracket.
  std::string nested(const Tensor& x, int64_t indent) const {
    if (x.dim() == 0) return fmt::format("{:>{}}", number(x), width_);
    const bool is_row = x.dim() == 1;
    const int64_t per_line =
        is_row ? std::max<int64_t>((line_width - indent) / (width_ + 2), 1) : 1;
    const std::string line_break =
        std::string(",").append(std::max(x.dim() - 1, 1), '\n').append(indent + 1, ' ');
    std::string text = "[";
    for (int64_t count = 0; const int64_t i : shown(x.size(0))) {
      if (count > 0) text += count % per_line == 0 ? line_break : ", ";
      text += i >= 0 ? nested(views::select(x, 0, i), indent + 1) : is_row ? " ..." : "...";
      ++count;
    }
    return text + "]";
  }

 private:
  /// With -1 for the gap.
  std::vector<int64_t> shown(int64_t size) const {
    const bool has_gap = is_abridged_ && size > 2 * shown_at_each_end;
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < size; ++i) {
      if (has_gap && i == shown_at_each_end) {
        indices.push_back(-1);
        i = size - shown_at_each_end;
      }
      indices.push_back(i);
    }
    return indices;
  }

  void gather(const Tensor& x, Tensors& elements) const {
    if (x.dim() == 0) return elements.push_back(x);
    for (const int64_t i : shown(x.size(0))) {
      if (i >= 0) gather(views::select(x, 0, i), elements);
    }
  }

  void choose_notation(const Tensors& elements) {
    double least = INFINITY;
    double most = 0;
    bool are_whole = true;
    for (const Tensor& element : elements) {
      const double size = std::abs(element.item());
      if (!std::isfinite(size) || size == 0) continue;
      least = std::min(least, size);
      most = std::max(most, size);
      are_whole = are_whole && size == std::floor(size);
    }
    const bool is_scientific = most / least > 1000 || most > 1e8 || least < 1e-4;
    notation_ = is_scientific ? "{:.4e}" : are_whole ? "{:.0f}." : "{:.4f}";
  }

  std::string number(const Tensor& element) const {
    if (element.dtype() == DType::boolean) return element.item<bool>() ? "true" : "false";
    if (!is_floating(element.dtype())) return std::to_string(element.item<int64_t>());
    const double value = element.item();
    if (std::isnan(value)) return "nan";
    return fmt::format(fmt::runtime(std::isfinite(value) ? notation_ : "{}"), value);
  }

  bool is_abridged_;
  const char* notation_ = "";
  int64_t width_ = 1;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  if (is_placeholder(tensor))
    return fmt::format("{}{} on {}", tensor.dtype(), tensor.shape(), tensor.device());
  const Tensor host = fetch_to_host(tensor);
  std::string text(opening);
  text += tensor.numel() > 0 ? TensorText(host).nested(host, std::ssize(opening)) : "[]";
  if (tensor.numel() > most_shown_in_full || (tensor.numel() == 0 && tensor.dim() > 1))
    text += fmt::format(", shape={}", tensor.shape());
  if (!tensor.device().is_cpu()) text += fmt::format(", device={}", tensor.device());
  const DType dtype = tensor.dtype();
  const bool is_evident =
      dtype == DType::float32 ||
      (tensor.numel() > 0 && (dtype == DType::int64 || dtype == DType::boolean));
  if (!is_evident) text += fmt::format(", dtype={}", dtype);
  return text + (tensor.requires_grad() ? ", requires_grad=true)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace stretto
