#include "io/spill_file.h"

#include "core/rounding.h"
#include "core/safetensors_io.h"

namespace stretto {

Tensor SpillFile::joined(const Tensors& pieces) {
  constexpr int64_t alignment = 64 << 10;  // Of the largest pages, and so of a mapping.
  const DType dtype = pieces.front().dtype();
  Shape shape = pieces.front().shape();
  for (size_t i = 1; i < pieces.size(); ++i) shape[0] += pieces[i].size(0);
  const int64_t bytes = shape.numel() * size_of(dtype);
  const auto for_each_piece = [&](const ByteSink& sink) {
    for (const Tensor& piece : pieces) {
      if (piece.numel() > 0) sink(bytes_of(packed_on_host(piece)));
      release_mapped_pages(piece);
    }
  };

  if (bytes < alignment) {
    Tensor result = Tensor::on_host(shape, dtype);
    auto* next = static_cast<char*>(result.mutable_raw_data());
    for_each_piece([&](std::string_view part) { next += part.copy(next, part.size()); });
    return result;
  }
  if (!scratch_) scratch_.emplace(folder_);
  if (!file_) file_.emplace(scratch_->path(), "wb");
  const int64_t offset = round_up(size_, alignment);
  file_->seek(offset);
  for_each_piece([&](std::string_view part) { file_->write(part); });
  file_->flush();
  size_ = offset + bytes;
  return map_tensor(scratch_->path(), offset, shape, dtype);
}

}  // namespace stretto
