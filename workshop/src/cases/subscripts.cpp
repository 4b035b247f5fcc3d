#include "cases/cases.h"

namespace stretto::kernels {
namespace {

using indexing::ellipsis, indexing::none, indexing::Slice;

Tensor joined_parts(const Unique& found) {
  return concatenate({found.values, flatten(found.inverse), found.counts});
}

void add_reading(OpCases& cases) {
  const CaseList add(cases);
  const CaseList add_untraced(cases, true);
  const Input box{{3, 4, 5}};
  const Input rows = integers({2, 1}, -3, 3);
  const Input columns = integers({6}, -4, 4);
  add("a[1, 1:, None, ::2]", box,
      [](X a) { return index(a, {1, Slice(1), none, Slice(none, none, 2)}); });
  add("a[..., -1, :-2]", box, [](X a) { return index(a, {ellipsis, -1, Slice(none, -2)}); });
  add("a[b]", box, rows, [](X a, X b) { return index(a, {b}); });
  add("a[b, c]", box, rows, columns, [](X a, X b, X c) { return index(a, {b, c}); });
  add("a[b, :, c]", box, rows, columns, [](X a, X b, X c) { return index(a, {b, Slice(), c}); });
  add("a[None, :, b, c]", box, rows, columns,
      [](X a, X b, X c) { return index(a, {none, Slice(), b, c}); });
  add("a[0, :, b]", box, columns, [](X a, X b) { return index(a, {0, Slice(), b}); });
  add("a[b[0, 0], :, c]", box, rows, columns,
      [](X a, X b, X c) { return index(a, {b[0][0], Slice(), c}); });
  add_untraced("a[b > 0]", box, integers({3, 4}, 0, 2), [](X a, X b) { return index(a, {b > 0}); });
  add_untraced("a[:, b > 0, 1:]", box, integers({4}, 0, 3),
               [](X a, X b) { return index(a, {Slice(), b > 0, Slice(1)}); });
  add_untraced("a.masked_select(b > 0)", box, integers({4, 1}, 0, 3),
               [](X a, X b) { return masked_select(a, b > 0); });
  add_untraced("a.nonzero()", integers({3, 4, 2}, 0, 2), [](X a) { return nonzero(a); });
}

void add_assigning(OpCases& cases) {
  const CaseList add(cases);
  const Input box{{3, 4, 5}};
  const Input order{{5}, -1, 1, Role::constant};  // Sorting it gives indices without repeats.
  add("put(a, (slice(1, None), 2), b)", box, Input{{5}},
      [](X a, X b) { return index_put(a, {Slice(1), 2}, b); });
  add("put(a, (..., b.argsort()[:3]), c)", box, order, Input{{1, 1, 4, 3}},
      [](X a, X b, X c) { return index_put(a, {ellipsis, b.argsort()[Slice(0, 3)]}, c); });
  add("put(a, (b, slice(None), c.argsort()[:2]), d)", box, integers({2}, -3, 3), order,
      Input{{2, 4}},
      [](X a, X b, X c, X d) { return index_put(a, {b, Slice(), c.argsort()[Slice(0, 2)]}, d); });
  add("put(a, (slice(None), b > 0), 0.5)", box, integers({4}, 0, 3),
      [](X a, X b) { return index_put(a, {Slice(), b > 0}, 0.5); });
  add("put(a, b > 0, c)", box, integers({3, 4}, 0, 2), Input{{5}},
      [](X a, X b, X c) { return index_put(a, {b > 0}, c); });
  add("a.index_put((b, c), d, accumulate=True)", box, integers({9}, 0, 3), integers({9}, -2, 0),
      Input{{9, 5}}, [](X a, X b, X c, X d) { return index_put(a, {b, c}, d, true); });
  add("a.scatter(2, b.argsort()[..., :3], c)", box, Input{{2, 4, 5}, -1, 1, Role::constant},
      Input{{2, 4, 3}}, [](X a, X b, X c) { return scatter(a, 2, b.argsort().slice(2, 0, 3), c); });
  add("a.scatter(1, b, 2)", box, integers({3, 2, 4}, 0, 4),
      [](X a, X b) { return scatter(a, 1, b, 2); });
  add("a.index_add(1, b, c)", box, integers({6}, 0, 4), Input{{3, 6, 5}},
      [](X a, X b, X c) { return index_add(a, 1, b, c); });
  add("a.index_add(0, b, c)", Input{{4, 16}}, integers({9}, 0, 4), Input{{9, 16}},
      [](X a, X b, X c) { return index_add(a, 0, b, c); });
  add("a.masked_fill(b > 0, -2)", box, integers({4, 1}, 0, 2),
      [](X a, X b) { return masked_fill(a, b > 0, -2); });
  add("a.masked_scatter(b > 0, c)", box, integers({4, 5}, 0, 2), Input{{7, 9}},
      [](X a, X b, X c) { return masked_scatter(a, b > 0, c); });
}

void add_searching(OpCases& cases) {
  const CaseList add(cases);
  const CaseList add_untraced(cases, true);
  const Input digits = integers({3, 7}, 0, 6);
  const Input fixed{{3, 7}, -1, 1, Role::constant};
  add("torch.searchsorted(a.sort().values, b)", digits, integers({3, 4}, -1, 8),
      [](X a, X b) { return searchsorted(sort(a).values, b); });
  add("torch.bucketize(a, b.sort().values, right=True)", digits, integers({4}, 0, 6),
      [](X a, X b) { return bucketize(a, sort(b).values, true); });
  add("torch.bucketize(a, b.sort().values)", fixed, Input{{5}, -1, 1, Role::constant},
      [](X a, X b) { return bucketize(a, sort(b).values); });
  add("torch.isin(a, b)", digits, integers({2, 2}, 0, 9), [](X a, X b) { return isin(a, b); });
  add("torch.isin(a, a[0])", fixed, [](X a) { return isin(a, a[0]); });
  add("a.histc(5)", fixed, [](X a) { return histc(a, 5); });
  add("a.histc(4, -0.5, 0.5)", fixed, [](X a) { return histc(a, 4, -0.5, 0.5); });
  add_untraced("joined(a.unique(return_inverse=True, return_counts=True))", digits,
               [](X a) { return joined_parts(unique(a)); });
  add_untraced("joined(a.unique_consecutive(True, True))", integers({3, 7}, 0, 2),
               [](X a) { return joined_parts(unique_consecutive(a)); });
}

}  // namespace

void add_subscript_cases(OpCases& cases) {
  add_reading(cases);
  add_assigning(cases);
  add_searching(cases);
}

}  // namespace stretto::kernels
