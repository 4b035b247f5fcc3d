#include <cmath>
#include <limits>
#include <numeric>

#include "core/memory/host_copy.h"
#include "cudnn_descriptors.h"

namespace stretto::emulator::cudnn {

#if CUDNN_VERSION >= 91700

namespace {

/// A copy of a view [B, heads, length, D], in float64.
class Heads {
 public:
  explicit Heads(const Tensor& view, bool is_read = true)
      : view_(view), copy_(Tensor::on_host(view.shape(), DType::float64)) {
    is_read ? host_copy(view, copy_) : void(std::fill_n(row(0, 0), view.numel(), 0));
  }

  /// `head` counts through the sequences.
  double* row(int64_t head, int64_t index) const {
    return copy_.mutable_data<double>() + (head * view_.size(2) + index) * view_.size(3);
  }
  void write() const { host_copy(copy_, view_); }

 private:
  Tensor view_;
  Tensor copy_;
};

/// The views are Q, K, V, O, the statistics and the scale; then the two lengths, if there are any.
struct Scores {
  Scores(const std::vector<Tensor>& views, bool has_lengths)
      : shape(views[0].shape()),
        query(views[0]),
        key(views[1]),
        value(views[2]),
        scale(views[5].item()),
        queries(has_lengths ? views[6].to_vector<int64_t>() : std::vector(shape[0], shape[2])),
        keys(has_lengths ? views[7].to_vector<int64_t>()
                         : std::vector(shape[0], views[1].size(2))) {}

  double dot(const double* a, const double* b) const {
    return std::inner_product(a, a + shape[3], b, 0.0);
  }
  void add(double factor, const double* from, double* to) const {
    for (int64_t d = 0; d < shape[3]; ++d) to[d] += factor * from[d];
  }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      for (int64_t i = 0; i < queries[head / shape[1]]; ++i) {
        for (int64_t j = 0; j < keys[head / shape[1]]; ++j)
          visit(head, i, j, scale * dot(query.row(head, i), key.row(head, j)));
      }
    }
  }

  Shape shape;
  Heads query;
  Heads key;
  Heads value;
  double scale;
  std::vector<int64_t> queries;
  std::vector<int64_t> keys;
};

void attend(const std::vector<Tensor>& views, const Scores& scores) {
  const Heads output(views[3], false);
  const Heads log_sums(views[4], false);
  std::fill_n(log_sums.row(0, 0), views[4].numel(), -std::numeric_limits<double>::infinity());
  scores.for_each([&](int64_t head, int64_t i, int64_t /*j*/, double score) {
    double& total = *log_sums.row(head, i);
    total = std::max(total, score) + std::log1p(std::exp(-std::abs(total - score)));
  });
  scores.for_each([&](int64_t head, int64_t i, int64_t j, double score) {
    scores.add(std::exp(score - *log_sums.row(head, i)), scores.value.row(head, j),
               output.row(head, i));
  });
  output.write();
  log_sums.write();
}

/// The last four views are the gradients of O, Q, K and V.
void attend_backward(const std::vector<Tensor>& views, const Scores& scores) {
  const Heads output(views[3]);
  const Heads log_sums(views[4]);
  const Heads grad(views.end()[-4]);
  const Heads grad_query(views.end()[-3], false);
  const Heads grad_key(views.end()[-2], false);
  const Heads grad_value(views.end()[-1], false);
  scores.for_each([&](int64_t head, int64_t i, int64_t j, double score) {
    const double weight = std::exp(score - *log_sums.row(head, i));
    const double slope = scores.scale * weight *
                         (scores.dot(grad.row(head, i), scores.value.row(head, j)) -
                          scores.dot(grad.row(head, i), output.row(head, i)));
    scores.add(weight, grad.row(head, i), grad_value.row(head, j));
    scores.add(slope, scores.key.row(head, j), grad_query.row(head, i));
    scores.add(slope, scores.query.row(head, i), grad_key.row(head, j));
  });
  for (const Heads* result : {&grad_query, &grad_key, &grad_value}) result->write();
}

}  // namespace

bool is_attention(const Descriptor& operation) {
  return operation.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR ||
         operation.type == CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR;
}

Operation checked_attention(const Descriptor& operation) {
  const bool is_backward = operation.type == CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR;
  // Both passes number Q, K, V, O, the statistics and the scale in this order.
  const int first =
      is_backward ? CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC : CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC;
  const int lengths = is_backward ? CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_QDESC
                                  : CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC;
  const bool has_lengths = operation.attributes.contains(lengths);
  const Operand q(operation.part(first));
  const Shape keys{q.shape[0], q.shape[1], Operand(operation.part(first + 1)).shape[2], q.shape[3]};
  expect(size_of(q.dtype) == 2 && q.shape[3] % 8 == 0,
         "attention needs a 16-bit type, and a multiple of 8 channels");

  std::vector<Operand> operands;
  const auto take = [&](int name, const Shape& shape, DType dtype) {
    const Operand& operand = operands.emplace_back(operation.part(name));
    expect(operand.shape == shape && operand.dtype == dtype && operand.strides[3] == 1 &&
               operand.is_by_value == (name == first + 5),
           fmt::format("attention's tensor {} does not fit the query", name));
  };
  take(first, q.shape, q.dtype);
  take(first + 1, keys, q.dtype);
  take(first + 2, keys, q.dtype);
  take(first + 3, q.shape, q.dtype);
  take(first + 4, {q.shape[0], q.shape[1], q.shape[2], 1}, DType::float32);
  take(first + 5, {1, 1, 1, 1}, DType::float32);
  for (int i = 0; has_lengths && i < 2; ++i) take(lengths + i, {q.shape[0], 1, 1, 1}, DType::int32);
  if (is_backward) {
    take(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, q.shape, q.dtype);
    take(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, q.shape, q.dtype);
    take(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, keys, q.dtype);
    take(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, keys, q.dtype);
  }
  return {operands, [=](const std::vector<Tensor>& views, bool /*rounds_to_tf32*/) {
            (is_backward ? attend_backward : attend)(views, Scores(views, has_lengths));
          }};
}

#else

bool is_attention(const Descriptor& /*operation*/) { return false; }

Operation checked_attention(const Descriptor& /*operation*/) {
  throw Failure{CUDNN_STATUS_NOT_SUPPORTED, "attention needs the headers of cuDNN 9.17"};
}

#endif

}  // namespace stretto::emulator::cudnn
