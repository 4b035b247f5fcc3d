#include "ops/operands.h"

#include <array>
#include <utility>

#include "core/check.h"
#include "core/memory/host_copy.h"
#include "core/memory/views.h"
#include "stretto/autograd/conversion.h"
#include "stretto/runtime/factories.h"

namespace stretto {
namespace {

Shape operand_shape(const Operand& x) { return x.number() ? Shape() : x.tensor().shape(); }

DType operand_type(const Operand& x) {
  constexpr std::array number_types{DType::boolean, DType::int64, DType::float32};
  const auto& number = x.number();
  return number ? number_types[number->index()] : x.tensor().dtype();
}

Tensor scalar_of(const Operand::Number& number, DType dtype, Device device) {
  const Tensor host = Tensor::on_host({}, dtype);
  if (dtype == DType::float32) {
    *host.mutable_data<float>() =
        std::visit([](auto value) { return static_cast<float>(value); }, number);
  } else {
    host_copy(std::visit([](auto value) { return tensor({value}, {}); }, number), host);
  }
  // Filled in on the device, which unlike a copy can be captured in a graph.
  return device.is_cpu() ? host : full({}, host.item(), {dtype, device});
}

}  // namespace

int type_category(DType dtype) { return is_floating(dtype) ? 2 : dtype == DType::boolean ? 0 : 1; }

OperandPair::OperandPair(std::string_view op, Operand a, Operand b, const Tensor& condition)
    : a_(std::move(a)),
      b_(std::move(b)),
      shape_(views::broadcast(op, operand_shape(a_), operand_shape(b_))) {
  if (condition.defined()) shape_ = views::broadcast(op, condition.shape(), shape_);
  const Tensor& anchor = condition.defined() ? condition : (a_.number() ? b_ : a_).tensor();
  if (!anchor.defined()) return;
  check_same_device(op, anchor, {a_.tensor(), b_.tensor()});
  device_ = anchor.device();
}

// Tensors outrank scalar tensors, and those outrank numbers. The lesser decides the type only if it
// is of a higher category, as a fraction is beside integers.
DType OperandPair::common_type() const {
  const auto rank = [](const Operand& x) { return x.number() ? 0 : x.tensor().dim() == 0 ? 1 : 2; };
  if (rank(a_) == rank(b_)) return promote(operand_type(a_), operand_type(b_));
  const DType greater = operand_type(rank(a_) > rank(b_) ? a_ : b_);
  const DType lesser = operand_type(rank(a_) > rank(b_) ? b_ : a_);
  return type_category(lesser) > type_category(greater) ? lesser : greater;
}

Tensor OperandPair::prepare(const Operand& operand, DType dtype) const {
  const auto& number = operand.number();
  const Tensor x = number ? scalar_of(*number, dtype, device_) : to(operand.tensor(), dtype);
  return x.shape() == shape_ ? x : views::expand(x, shape_);
}

Tensor OperandPair::new_result(DType dtype) const {
  const Tensor* model = nullptr;
  for (const Tensor* x : {&b_.tensor(), &a_.tensor()}) {
    if (x->defined() && x->shape() == shape_ && (model == nullptr || views::is_dense(*x)))
      model = x;
  }
  return model != nullptr ? empty_like(*model, dtype) : empty(shape_, {dtype, device_});
}

Attributes NumberOperands::attributes() {
  Attributes list;
  const auto add = [&](const char* name, Operand::Number& number) {
    list.push_back(std::visit([name](auto& value) { return Attribute(name, value); }, number));
  };
  if (a) add("a", *a);
  if (b) add("b", *b);
  return list;
}

Fusible NumberOperands::fusible(Fusible::Kind kind, uint8_t op, DType computed) const {
  const auto as_double = [](const std::optional<Operand::Number>& number) -> std::optional<double> {
    if (!number) return std::nullopt;
    return std::visit([](auto value) { return static_cast<double>(value); }, *number);
  };
  return {kind, op, computed, {as_double(a), as_double(b)}};
}

}  // namespace stretto
