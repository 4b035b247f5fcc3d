#include "cases/cases.h"

namespace stretto::kernels {
namespace {

void add_other_convolutions(OpCases& cases) {
  const CaseList add(cases);
  add("F.conv1d(a, b, c, 2, 1, 2, 2)", Input{{2, 4, 11}}, Input{{6, 2, 3}}, Input{{6}},
      [](X a, X b, X c) { return conv1d(a, b, c, {2, 1, 2, 2}); });
  add("F.conv1d(a, b, padding=2)", Input{{2, 3, 9}}, Input{{4, 3, 5}},
      [](X a, X b) { return conv1d(a, b, {}, {.padding = 2}); });
  add("F.conv2d(a, b, c, 2, (2, 1), (2, 1), 6)", Input{{2, 6, 7, 6}}, Input{{6, 1, 3, 3}},
      Input{{6}}, [](X a, X b, X c) { return conv2d(a, b, c, {2, {2, 1}, {2, 1}, 6}); });
  add("F.conv3d(a, b, c, (2, 1, 1), 1, (2, 1, 1), 2)", Input{{2, 4, 6, 3, 4}},
      Input{{6, 2, 2, 3, 2}}, Input{{6}},
      [](X a, X b, X c) { return conv3d(a, b, c, {{2, 1, 1}, 1, {2, 1, 1}, 2}); });
  add("F.conv_transpose1d(a, b, c, 1, 1, 2, 2, 3)", Input{{2, 4, 5}}, Input{{4, 3, 3}}, Input{{6}},
      [](X a, X b, X c) { return conv_transpose1d(a, b, c, {1, 1, 2, 2, 3}); });
  add("F.conv_transpose2d(a, b, c, 2, 1)", Input{{2, 3, 3, 4}}, Input{{3, 5, 4, 4}}, Input{{5}},
      [](X a, X b, X c) { return conv_transpose2d(a, b, c, {.stride = 2, .padding = 1}); });
  add("F.conv_transpose2d(a, b, None, (3, 2), 0, (2, 1))", Input{{2, 3, 2, 3}}, Input{{3, 2, 2, 3}},
      [](X a, X b) { return conv_transpose2d(a, b, {}, {{3, 2}, 0, {2, 1}}); });
  add("F.conv_transpose3d(a, b, c, 2, 1, (1, 0, 1), 2)", Input{{2, 4, 3, 2, 2}},
      Input{{4, 2, 3, 3, 2}}, Input{{4}},
      [](X a, X b, X c) { return conv_transpose3d(a, b, c, {2, 1, {1, 0, 1}, 2}); });
}

void add_rows_and_norms(OpCases& cases) {
  const CaseList add(cases);
  const Input rows{{2, 3, 10}};
  add("F.max_pool1d(a, 3, 2, 1, 2, True)", rows,
      [](X a) { return max_pool1d(a, {3, 2, 1, 2, true}); });
  add("F.avg_pool1d(a, 3, 2, 1, True, False)", rows,
      [](X a) { return avg_pool1d(a, {3, 2, 1, 1, true, false}); });
  add("F.adaptive_avg_pool1d(a, 4)", rows, [](X a) { return adaptive_avg_pool1d(a, 4); });
  add("F.adaptive_max_pool1d(a, 4)", rows, [](X a) { return adaptive_max_pool1d(a, 4); });
  add("F.instance_norm(a, weight=b, bias=c)", rows, Input{{3}}, Input{{3}},
      [](X a, X b, X c) { return instance_norm(a, b, c); });
  add("F.rms_norm(a, [10], b, 1e-3)", rows, Input{{10}},
      [](X a, X b) { return rms_norm(a, b, 1e-3); });
}

void add_sampling(OpCases& cases) {
  const CaseList add(cases);
  const Input images{{2, 3, 4, 5}};
  const Input grid{{2, 3, 2, 2}, -1.6, 1.6};
  add("F.interpolate(a, (7, 4), mode='bicubic')", images,
      [](X a) { return interpolate(a, {.size = Size2d(7, 4), .mode = Interpolation::bicubic}); });
  add("F.interpolate(a, None, 1.5, 'bicubic', True)", images,
      [](X a) { return interpolate(a, {{}, 1.5, Interpolation::bicubic, true}); });
  add("F.grid_sample(a, b, align_corners=False)", images, grid,
      [](X a, X b) { return grid_sample(a, b); });
  add("F.grid_sample(a, b, 'bilinear', 'border', True)", images, grid, [](X a, X b) {
    return grid_sample(a, b, {Interpolation::bilinear, GridPadding::border, true});
  });
  add("F.grid_sample(a, b * 2, 'bilinear', 'reflection', False)", images, grid, [](X a, X b) {
    return grid_sample(a, b * 2, {Interpolation::bilinear, GridPadding::reflection});
  });
  add("F.grid_sample(a, b, 'nearest', 'reflection', True)", images, grid, [](X a, X b) {
    return grid_sample(a, b, {Interpolation::nearest, GridPadding::reflection, true});
  });
  add("F.grid_sample(a, b, 'bicubic', 'border', False)", images, grid,
      [](X a, X b) { return grid_sample(a, b, {Interpolation::bicubic, GridPadding::border}); });
}

}  // namespace

void add_layer_cases(OpCases& cases) {
  add_other_convolutions(cases);
  add_rows_and_norms(cases);
  add_sampling(cases);
}

}  // namespace stretto::kernels
