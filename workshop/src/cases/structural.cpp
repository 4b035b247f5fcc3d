#include <utility>

#include "cases/cases.h"

namespace stretto::kernels {
namespace {

void add_reductions(OpCases& cases) {
  const std::vector<std::pair<std::string, Tensor (*)(const Tensor&, const Dims&, bool)>>
      reductions{
          {"sum", sum},
          {"mean", mean},
          {"amax", max},
          {"amin", min},
          {"logsumexp", logsumexp},
          {"var",
           [](const Tensor& x, const Dims& dims, bool keepdim) { return var(x, dims, keepdim); }},
      };
  for (const auto& [name, reduce] : reductions) {
    const auto run = reduce;
    cases.push_back(
        {"a." + name + "((0, 1))", {{{1, 7}}}, [run](Args x) { return run(x[0], {}, false); }});
    cases.push_back(
        {"a." + name + "(-2)", {{{3, 5, 7}}}, [run](Args x) { return run(x[0], -2, false); }});
    cases.push_back({"a." + name + "((0, 2, 3), keepdim=True)", {{{3, 5, 3, 7}}}, [run](Args x) {
                       return run(x[0], {0, 2, 3}, true);
                     }});
  }
  cases.push_back({"a.sum(0)", {{{263, 191}}}, [](Args x) { return sum(x[0], 0); }});
  cases.push_back({"a.amax(1)", {{{263, 191}}}, [](Args x) { return max(x[0], 1); }});
  cases.push_back({"(a > 0).sum(1)", {{{3, 9}}}, [](Args x) { return sum(x[0] > 0, 1); }});
  cases.push_back({"(a > 0.6).any(1)", {{{9, 3}}}, [](Args x) { return any(x[0] > 0.6, 1); }});
  cases.push_back({"(a > -0.6).all(1)", {{{9, 3}}}, [](Args x) { return all(x[0] > -0.6, 1); }});
  for (const Shape& shape : {Shape{1, 7}, Shape{3, 5, 7}}) {
    cases.push_back(
        {"a.argmax(1)", {{shape, 0, 3, Role::index}}, [](Args x) { return argmax(x[0], 1); }});
    cases.push_back(
        {"a.argmin(-1, keepdim=True)", {{shape}}, [](Args x) { return argmin(x[0], -1, true); }});
    cases.push_back({"a.softmax(1)", {{shape, -3, 3}}, [](Args x) { return softmax(x[0], 1); }});
    cases.push_back(
        {"a.log_softmax(-1)", {{shape, -3, 3}}, [](Args x) { return log_softmax(x[0], -1); }});
  }
}

void add_products(OpCases& cases) {
  const std::vector<std::pair<Shape, Shape>> shapes{{{7}, {7}},
                                                    {{1, 7}, {7, 5}},
                                                    {{5, 7}, {7}},
                                                    {{7}, {3, 7, 5}},
                                                    {{5, 1}, {1, 3}},
                                                    {{3, 5, 7}, {7, 9}},
                                                    {{3, 5, 7}, {3, 7, 9}},
                                                    {{5, 7}, {3, 7, 1}},
                                                    {{2, 1, 5, 7}, {3, 7, 3}},
                                                    {{67, 129}, {129, 35}},
                                                    {{9, 33, 17}, {9, 17, 31}}};
  for (const auto& [a, b] : shapes) {
    cases.push_back({"a @ b", {{a}, {b}}, [](Args x) { return matmul(x[0], x[1]); }});
  }
  cases.push_back({"a.mT @ b.mT", {{{3, 7, 5}}, {{3, 9, 7}}}, [](Args x) {
                     return matmul(transpose(x[0]), transpose(x[1]));
                   }});
  cases.push_back({"a.expand(5, 7) @ b", {{{7}}, {{7, 3}}}, [](Args x) {
                     return matmul(expand(x[0], {5, 7}), x[1]);
                   }});
  cases.push_back(
      {"F.linear(a, b)", {{{1, 7}}, {{5, 7}}}, [](Args x) { return linear(x[0], x[1]); }});
  cases.push_back({"F.linear(a, b, c)", {{{3, 9, 7}}, {{5, 7}}, {{5}}}, [](Args x) {
                     return linear(x[0], x[1], x[2]);
                   }});
}

void add_shaping(OpCases& cases) {
  for (const int64_t batch : {1, 3}) {
    const Input images{{batch, 3, 5, 7}};
    const auto add = [&](const char* torch, Tensor (*run)(const Tensor&)) {
      cases.push_back({torch, {images}, [run](Args x) { return run(x[0]); }});
    };
    add("a.reshape(7, -1, 5)", [](const Tensor& a) { return reshape(a, {7, -1, 5}); });
    add("a.flatten(2)", [](const Tensor& a) { return flatten(a, 2); });
    add("a.flatten(1)", [](const Tensor& a) { return flatten(a, 1); });
    add("a.squeeze(0).unsqueeze(-2)", [](const Tensor& a) { return unsqueeze(squeeze(a, 0), -2); });
    add("a.permute(2, 0, -1, 1)", [](const Tensor& a) { return permute(a, {2, 0, -1, 1}); });
    add("a.transpose(1, 3).contiguous()",
        [](const Tensor& a) { return contiguous(transpose(a, 1, 3)); });
    add("a.expand(2, 3, -1, 5, 7)", [](const Tensor& a) { return expand(a, {2, 3, -1, 5, 7}); });
    add("a[..., 1:-1:2]", [](const Tensor& a) { return slice(a, -1, 1, -1, 2); });
    add("a[:, -2:99]", [](const Tensor& a) { return slice(a, 1, -2, 99); });
    add("a[:, :, -1]", [](const Tensor& a) { return select(a, 2, -1); });
    add("a.split(3, 3)[2] * a.split(3, 3)[0]",
        [](const Tensor& a) { return split(a, 3, 3)[2] * split(a, 3, 3)[0]; });
    add("a.flip(2)", [](const Tensor& a) { return flip(a, 2); });
    add("F.pad(a, (1, 2, -1, 3), value=0.5)",
        [](const Tensor& a) { return pad(a, {1, 2, -1, 3}, {.value = 0.5}); });
    add("F.pad(a, (3, 2, 0, 4), 'reflect')",
        [](const Tensor& a) { return pad(a, {3, 2, 0, 4}, {.mode = PadMode::reflect}); });
    add("F.pad(a, (1, 9, 2, -1), 'replicate')",
        [](const Tensor& a) { return pad(a, {1, 9, 2, -1}, {.mode = PadMode::replicate}); });
    cases.push_back({"torch.cat([a, b, a], 1)", {images, {{batch, 2, 5, 7}}}, [](Args x) {
                       return concatenate({x[0], x[1], x[0]}, 1);
                     }});
    cases.push_back({"torch.stack([a, b], -1)", {images, images}, [](Args x) {
                       return stack({x[0], x[1]}, -1);
                     }});
  }
}

void add_indexing(OpCases& cases) {
  for (const int64_t batch : {1, 3}) {
    const Input values{{batch, 5, 7}};
    const Input picks{{batch, 9, 3}, 0, 5, Role::index};
    cases.push_back(
        {"a.gather(1, b)", {values, picks}, [](Args x) { return gather(x[0], 1, x[1]); }});
    cases.push_back({"a.scatter_add(1, b, c)", {values, picks, {picks.shape}}, [](Args x) {
                       return scatter_add(x[0], 1, x[1], x[2]);
                     }});
    cases.push_back({"a.index_select(-1, b)", {values, {{11}, 0, 7, Role::index}}, [](Args x) {
                       return index_select(x[0], -1, x[1]);
                     }});
    cases.push_back(
        {"F.one_hot(a, 5)", {picks}, [](Args x) { return one_hot(x[0], 5, DType::int64); }});
  }
  cases.push_back({"a.index_select(0, b)", {{{31, 131}}, {{257}, 0, 31, Role::index}}, [](Args x) {
                     return index_select(x[0], 0, x[1]);
                   }});
}

void add_ordering(OpCases& cases) {
  for (const Shape& shape : {Shape{1, 7}, Shape{3, 9, 5}, Shape{2, 301}}) {
    const Input ties{shape, -2, 3, Role::index};
    cases.push_back({"a.argsort(dim=1, descending=True, stable=True)", {ties}, [](Args x) {
                       return argsort(x[0], 1, true);
                     }});
    cases.push_back({"a.argsort(stable=True)", {{shape}}, [](Args x) { return argsort(x[0]); }});
    cases.push_back({"a.sort(0).values", {{shape}}, [](Args x) { return sort(x[0], 0).values; }});
    cases.push_back(
        {"a.topk(3, 1).values", {{shape}}, [](Args x) { return topk(x[0], 3, 1).values; }});
    cases.push_back({"a.topk(2, largest=False).values", {ties}, [](Args x) {
                       return topk(x[0], 2, -1, false).values;
                     }});
    cases.push_back({"a.cumsum(1)", {{shape}}, [](Args x) { return cumsum(x[0], 1); }});
    cases.push_back({"(a > 0).cumsum(-1)", {ties}, [](Args x) { return cumsum(x[0] > 0, -1); }});
  }
}

}  // namespace

void add_structural_cases(OpCases& cases) {
  add_reductions(cases);
  add_products(cases);
  add_shaping(cases);
  add_indexing(cases);
  add_ordering(cases);
}

}  // namespace stretto::kernels
