#include "jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "jinja/printing.h"

namespace stretto::data::jinja {
namespace {

/// In float64, which is exact for integers up to the limit that is checked.
Value arithmetic(std::string_view name, double a, double b, bool are_whole) {
  require(b != 0 || (name != "/" && name != "//" && name != "%"), "a number is divided by 0");
  const double result = name == "+"    ? a + b
                        : name == "-"  ? a - b
                        : name == "*"  ? a * b
                        : name == "/"  ? a / b
                        : name == "//" ? std::floor(a / b)
                        : name == "%"  ? a - b * std::floor(a / b)
                                       : std::pow(a, b);
  if (!are_whole || name == "/" || (name == "**" && b < 0)) return result;
  require(std::max({std::abs(a), std::abs(b), std::abs(result)}) < 0x1p53,
          "integers beyond 2 ** 53 are not supported");
  return static_cast<int64_t>(result);
}

Value concatenated(const Value& a, const Value& b) {
  if (a.text() != nullptr) return *a.text() + *b.text();
  Items items = a.elements();
  for (const Value& item : b.elements()) items.push_back(item);
  return {std::move(items), a.is_tuple()};
}

Value repeated(const Value& part, int64_t times) {
  if (part.length() == 0) return part;
  const int64_t each = part.text() != nullptr ? std::ssize(*part.text()) : part.weight();
  check_weight(static_cast<double>(each) * static_cast<double>(times));
  std::string text;
  Items items;
  for (int64_t i = 0; i < times; ++i) {
    if (part.text() != nullptr) text += *part.text();
    if (part.items() != nullptr)
      items.insert(items.end(), part.items()->begin(), part.items()->end());
  }
  return part.text() != nullptr ? Value(text) : Value(std::move(items), part.is_tuple());
}

bool is_sequence(const Value& value) { return value.text() != nullptr || value.items() != nullptr; }

}  // namespace

Value apply_operator(std::string_view name, const Value& a, const Value& b) {
  if (name == "==" || name == "!=") return (a == b) == (name == "==");
  if (name == "<" || name == ">") return name == "<" ? a < b : b < a;
  if (name == "<=" || name == ">=") return (name == "<=" ? a < b : b < a) || a == b;
  if (name == "in" || name == "not in") return b.contains(a) == (name == "in");
  if (name == "~") return to_text(a) + to_text(b);
  if (const auto x = a.number(), y = b.number(); x && y)
    return arithmetic(name, *x, *y, a.integer() && b.integer());
  if (name == "+" && is_sequence(a) && a.type_name() == b.type_name()) return concatenated(a, b);
  if (name == "*" && is_sequence(a) && b.integer()) return repeated(a, b.as_integer());
  if (name == "*" && is_sequence(b) && a.integer()) return repeated(b, a.as_integer());
  (b.is_defined() ? a : b).refuse(fmt::format("take {} with {}", name, b.type_name()));
}

Value slice_of(const Value& whole, const Value& start, const Value& stop, const Value& step) {
  if (!is_sequence(whole)) whole.refuse("be sliced");
  const std::vector<std::string_view> letters =
      letters_of(whole.text() != nullptr ? *whole.text() : std::string_view());
  const int64_t size = whole.text() != nullptr ? std::ssize(letters) : whole.length();
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  require(stride != 0, "the step of a slice is 0");
  const int64_t low = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& given, bool is_low) {
    if (given.is_none()) return is_low ? low : size + low;
    const int64_t index = given.as_integer();
    return std::clamp(index < 0 ? index + size : index, low, size + low);
  };
  std::string text;
  Items items;
  for (int64_t i = place(start, stride > 0), end = place(stop, stride < 0);
       stride > 0 ? i < end : i > end; i += stride) {
    if (whole.text() != nullptr) text += letters[i];
    if (whole.items() != nullptr) items.push_back((*whole.items())[i]);
  }
  return whole.text() != nullptr ? Value(text) : Value(std::move(items), whole.is_tuple());
}

}  // namespace stretto::data::jinja
