#include "cases/cases.h"

namespace stretto::kernels {
namespace {

Tensor backwards(const Tensors& pieces, int dim) {
  return concatenate({pieces.rbegin(), pieces.rend()}, dim);
}

void add_pieces(OpCases& cases) {
  const CaseList add(cases);
  const Input box{{3, 7, 2}};
  add("torch.cat(a.chunk(3, 1)[::-1], 1)", box, [](X a) { return backwards(chunk(a, 3, 1), 1); });
  add("torch.cat(a.tensor_split(3, 1)[::-1], 1)", box,
      [](X a) { return backwards(tensor_split(a, 3, 1), 1); });
  add("torch.cat(a.tensor_split([4, 2, 9], 1)[::-1], 1)", box,
      [](X a) { return backwards(tensor_split(a, {4, 2, 9}, 1), 1); });
  add("torch.cat(a.split([2, 0, 5], 1)[::-1], 1)", box,
      [](X a) { return backwards(split_with_sizes(a, {2, 0, 5}, 1), 1); });
  add("torch.cat(a.unbind(1)[::-1], 1)", box, [](X a) { return backwards(unbind(a, 1), 1); });
  add("torch.cat(torch.meshgrid(a, b, indexing='ij')[::-1], 0)", Input{{3}}, Input{{4}},
      [](X a, X b) { return backwards(meshgrid({a, b}), 0); });
  add("a.narrow(1, -5, 3).movedim(0, -1)", box,
      [](X a) { return movedim(narrow(a, 1, -5, 3), 0, -1); });
  add("a.unflatten(1, (2, -1, 1)).squeeze()", Input{{3, 6}},
      [](X a) { return squeeze(unflatten(a, 1, {2, -1, 1})); });
  add("torch.nn.utils.rnn.pad_sequence([a, b], padding_value=2)", Input{{2, 3}}, Input{{4, 3}},
      [](X a, X b) { return pad_sequence({a, b}, {.padding_value = 2}); });
}

void add_copies(OpCases& cases) {
  const CaseList add(cases);
  const CaseList add_untraced(cases, true);
  const Input box{{3, 4, 5}};
  add("a.repeat(2, 1, 3, 2)", box, [](X a) { return repeat(a, {2, 1, 3, 2}); });
  add("a.tile(2, 1)", box, [](X a) { return tile(a, {2, 1}); });
  add("a.repeat_interleave(3, 1)", box, [](X a) { return repeat_interleave(a, 3, 1); });
  add("a.repeat_interleave(2)", box, [](X a) { return repeat_interleave(a, 2); });
  add_untraced("a.repeat_interleave(b, -1)", box, integers({5}, 0, 3),
               [](X a, X b) { return repeat_interleave(a, b, -1); });
  add("a.roll(7)", box, [](X a) { return roll(a, 7); });
  add("a.roll((-1, 12), (1, 2))", box, [](X a) { return roll(a, {-1, 12}, {1, 2}); });
  add("a.flip(0, 2)", box, [](X a) { return flip(a, {0, 2}); });
  add("a.unfold(1, 3, 2)", Input{{2, 8, 3}}, [](X a) { return unfold(a, 1, 3, 2); });
  add("a.tril(-1)", box, [](X a) { return tril(a, -1); });
  add("a.triu(2)", box, [](X a) { return triu(a, 2); });
  add("a.diagonal(-1, 2, 0)", box, [](X a) { return diagonal(a, -1, 2, 0); });
  add("a.diag(1)", Input{{3, 5}}, [](X a) { return diag(a, 1); });
  add("a.diag(-2)", Input{{3}}, [](X a) { return diag(a, -2); });
  add("F.pixel_shuffle(a, 2)", Input{{2, 8, 3, 2}}, [](X a) { return pixel_shuffle(a, 2); });
  add("F.pixel_unshuffle(a, 2)", Input{{2, 3, 4, 6}}, [](X a) { return pixel_unshuffle(a, 2); });
  add("F.unfold(a, (2, 3), (2, 1), (1, 0), 2)", Input{{2, 3, 5, 6}},
      [](X a) { return unfold(a, {{2, 3}, {2, 1}, {1, 0}, 2}); });
  add("F.fold(a, (5, 6), (2, 3), (2, 1), (1, 0), 2)", Input{{2, 12, 6}},
      [](X a) { return fold(a, {5, 6}, {{2, 3}, {2, 1}, {1, 0}, 2}); });
}

void add_ranges(OpCases& cases) {
  const CaseList add(cases);
  add("a * torch.arange(9, 0, -2, device=a.device)", Input{{5}},
      [](X a) { return a * arange(9, 0, -2, {.device = a.device()}); });
  add("a * torch.arange(0.5, 1.6, 0.25, dtype=a.dtype, device=a.device)", Input{{5}},
      [](X a) { return a * arange(0.5, 1.6, 0.25, options_of(a)); });
  add("a * torch.linspace(-1, 2, 5, dtype=a.dtype, device=a.device)", Input{{5}},
      [](X a) { return a * linspace(-1, 2, 5, options_of(a)); });
  add("a + torch.eye(3, 5, dtype=a.dtype, device=a.device)", Input{{5}},
      [](X a) { return a + eye(3, 5, options_of(a)); });
}

}  // namespace

void add_rearranging_cases(OpCases& cases) {
  add_pieces(cases);
  add_copies(cases);
  add_ranges(cases);
}

}  // namespace stretto::kernels
