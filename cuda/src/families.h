#pragma once

#include <array>

#include "devices.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/core/kernels/reduction.h"
#include "stretto/core/kernels/table.h"

// Each family of kernels adds itself to a table through one of these.
namespace stretto::cuda {

void add_arithmetic(kernels::Table& table);
void add_attention(kernels::Table& table);
void add_batch_norm(kernels::Table& table);
void add_batch_norm_backward(kernels::Table& table);
void add_batching(kernels::Table& table);
void add_convolution(kernels::Table& table);
void add_copies(kernels::Table& table);
void add_copy_many(kernels::Table& table);
void add_fused(kernels::Table& table);
void add_indexing(kernels::Table& table);
void add_matmul(kernels::Table& table);
void add_muon(kernels::Table& table);
void add_optimizer(kernels::Table& table);
void add_ordering(kernels::Table& table);
void add_planes(kernels::Table& table);
void add_pooling(kernels::Table& table);
void add_random(kernels::Table& table);
void add_reduction(kernels::Table& table);
void add_resample(kernels::Table& table);
void add_rows(kernels::Table& table);
void add_softmax(kernels::Table& table);

inline constexpr std::array families{
    add_arithmetic, add_attention,   add_batch_norm, add_batch_norm_backward,
    add_batching,   add_convolution, add_copies,     add_copy_many,
    add_indexing,   add_matmul,      add_muon,       add_optimizer,
    add_ordering,   add_planes,      add_pooling,    add_random,
    add_reduction,  add_resample,    add_rows,       add_softmax,
    add_fused};

/// Without `claims`, it takes every call.
template <class Kernel>
void add(kernels::Table& table, void (*run)(const Kernel&, Stream), const char* name = "cuda",
         std::type_identity_t<std::function<bool(const Kernel&)>> claims = {}) {
  table.add<Kernel>({.name = name,
                     .claims = std::move(claims),
                     .run = [run](const Kernel& kernel, Stream stream) {
                       select(stream.device);
                       run(kernel, stream);
                     }});
}

// The others use these to prepare their operands.
void fill(const kernels::Fill& k, Stream stream);
void copy(const kernels::Copy& k, Stream stream);
void binary(const kernels::Binary& k, Stream stream);
void reduce(const kernels::Reduce& k, Stream stream);
/// Copies images into channels-last ones whose first two sizes may be larger, and zeroes the rest.
/// Their channels must fill whole vectors.
void pad_channels(const Tensor& x, const Tensor& padded, Stream stream);

// The operations with long formulas, on floating-point types.
void costly_unary(const kernels::Unary& k, Stream stream);
void costly_binary(const kernels::Binary& k, Stream stream);

}  // namespace stretto::cuda
