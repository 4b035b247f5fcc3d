#include <cmath>

#include "cases/cases.h"

namespace stretto::kernels {
namespace {

void add_statistics(OpCases& cases) {
  const CaseList add(cases);
  const Input box{{3, 4, 5}, -2, 2};
  const Input digits = integers({3, 7}, -2, 3);
  add("a.prod(1, keepdim=True)", box, [](X a) { return prod(a, 1, true); });
  add("a.prod()", Input{{2, 3}, 0.5, 2}, [](X a) { return prod(a); });
  add("(a * b).prod(-1)", box, integers({4, 5}, 0, 4), [](X a, X b) { return prod(a * b, -1); });
  add("a.std((0, 2))", box, [](X a) { return a.std({0, 2}); });
  add("a.argmax(keepdim=True)", box, [](X a) { return argmax(a, {}, true); });
  add("a.sum(-1) + a.amax(0)", Input{{}}, [](X a) { return sum(a, -1) + max(a, 0); });
  add("a.cumprod(2)", box, [](X a) { return cumprod(a, 2); });
  add("(a * b).cumprod(1)", box, integers({4, 5}, 0, 4),
      [](X a, X b) { return cumprod(a * b, 1); });
  add("a.cummax(2).values", box, [](X a) { return cummax(a, 2).values; });
  add("a.cummin(1).indices", digits, [](X a) { return cummin(a, 1).indices; });
  add("a.diff(2, 1)", box, [](X a) { return diff(a, 2, 1); });
}

void add_distances(OpCases& cases) {
  const CaseList add(cases);
  const Input box{{3, 4, 5}};
  add("a.norm()", box, [](X a) { return norm(a); });
  add("a.norm(1, 1)", box, [](X a) { return norm(a, 1, 1); });
  add("a.norm(3, (0, 2), True)", box, [](X a) { return norm(a, 3, {0, 2}, true); });
  add("a.norm(torch.inf, 2)", box, [](X a) { return norm(a, INFINITY, 2); });
  add("(a * b).norm(2, 2)", box, integers({4, 1}, 0, 2),
      [](X a, X b) { return norm(a * b, 2, 2); });
  add("F.normalize(a)", box, [](X a) { return normalize(a); });
  add("F.cosine_similarity(a, b, -1)", box, Input{{4, 5}},
      [](X a, X b) { return cosine_similarity(a, b, -1); });
  add("torch.cdist(a, b)", box, Input{{2, 5}}, [](X a, X b) { return cdist(a, b); });
  add("torch.cdist(a, b, 1)", Input{{3, 5}}, Input{{2, 5}},
      [](X a, X b) { return cdist(a, b, 1); });
  add("torch.cdist(a, b)", Input{{27, 5}}, Input{{2, 5}}, [](X a, X b) { return cdist(a, b); });
}

void add_contractions(OpCases& cases) {
  const CaseList add(cases);
  const Input box{{3, 4, 5}};
  add("torch.outer(a, b)", Input{{3}}, Input{{5}}, [](X a, X b) { return outer(a, b); });
  add("a @ b", integers({2, 3, 4}, -5, 5), integers({4, 2}, -5, 5),
      [](X a, X b) { return matmul(a, b); });
  add("torch.einsum('bihd,bjhd->bhij', a, b)", Input{{2, 3, 2, 5}}, Input{{2, 4, 2, 5}},
      [](X a, X b) { return einsum("bihd,bjhd->bhij", {a, b}); });
  add("torch.einsum('...ij,...kj', a, b)", box, Input{{2, 1, 6, 5}},
      [](X a, X b) { return einsum("...ij,...kj", {a, b}); });
  add("torch.einsum('bi, oij, bj -> bo', a, b, c)", Input{{2, 4}}, box, Input{{2, 5}},
      [](X a, X b, X c) { return einsum("bi, oij, bj -> bo", {a, b, c}); });
  add("torch.einsum('iji,k->kj', a, b)", Input{{3, 4, 3}}, Input{{2}},
      [](X a, X b) { return einsum("iji,k->kj", {a, b}); });
  add("torch.einsum('abC,bx->C', a, b)", box, Input{{4, 2}},
      [](X a, X b) { return einsum("abC,bx->C", {a, b}); });
  add("a[0] @ b + a[1] @ b + a[2] @ b", box, Input{{5, 6}},
      [](X a, X b) { return matmul(a[0], b) + matmul(a[1], b) + matmul(a[2], b); });
  add("F.linear(F.linear(a, b.T), b.T)", box, Input{{5, 5}},
      [](X a, X b) { return linear(linear(a, b.transpose()), b.transpose()); });
}

}  // namespace

void add_algebra_cases(OpCases& cases) {
  add_statistics(cases);
  add_distances(cases);
  add_contractions(cases);
}

}  // namespace stretto::kernels
