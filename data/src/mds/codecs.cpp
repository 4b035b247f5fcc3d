#include "mds/codecs.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <bzlib.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {
namespace {

constexpr int gzip_window = 16 + MAX_WBITS;

template <class Byte>
Byte* bytes_at(std::string_view text) {
  return reinterpret_cast<Byte*>(const_cast<char*>(text.data()));
}

/// What is left of the input, and of the room for the output.
struct Flow {
  std::string_view input;
  char* output;
  size_t room;
};

/// Calls `step` until it says that the stream has ended.
template <class Step>
void pump(std::string_view input, const ByteSink& sink, const Step& step) {
  std::string buffer(1 << 18, '\0');
  for (bool has_ended = false; !has_ended;) {
    Flow flow{input, buffer.data(), buffer.size()};
    has_ended = step(flow);
    require(has_ended || flow.room < buffer.size() || flow.input.size() < input.size(),
            "its compressed data end too soon");
    sink(std::string_view(buffer).substr(0, buffer.size() - flow.room));
    input = flow.input;
  }
  require(input.empty(), "{} bytes follow its compressed data", input.size());
}

/// zlib and bzip2 have streams of one shape.
template <class Stream, class Advance>
int advance_stream(Stream& stream, Flow& flow, const Advance& advance) {
  using Byte = std::remove_pointer_t<decltype(stream.next_out)>;
  const size_t offered = std::min<size_t>(flow.input.size(), 1 << 30);
  stream.next_in = bytes_at<Byte>(flow.input);
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Byte*>(flow.output);
  stream.avail_out = flow.room;
  const int status = advance(offered == flow.input.size());
  flow.input.remove_prefix(offered - stream.avail_in);
  flow.room = stream.avail_out;
  return status;
}

void check_sound(bool is_sound) { require(is_sound, "its compressed data are damaged"); }
void check_codec(bool succeeded) {
  require<OutOfMemory>(succeeded, "a compression library has run out of memory");
}

void pack_gzip(std::string_view bytes, int level, const ByteSink& sink) {
  z_stream stream{};
  check_codec(deflateInit2(&stream, level, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  pump(bytes, sink, [&](Flow& flow) {
    return advance_stream(stream, flow, [&](bool is_all) {
             return deflate(&stream, is_all ? Z_FINISH : Z_NO_FLUSH);
           }) == Z_STREAM_END;
  });
}

void unpack_gzip(std::string_view packed, int64_t /*size*/, const ByteSink& sink) {
  z_stream stream{};
  check_codec(inflateInit2(&stream, gzip_window) == Z_OK);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  pump(packed, sink, [&](Flow& flow) {
    const int status =
        advance_stream(stream, flow, [&](bool) { return inflate(&stream, Z_NO_FLUSH); });
    check_sound(status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR);
    return status == Z_STREAM_END;
  });
}

void pack_bzip2(std::string_view bytes, int level, const ByteSink& sink) {
  bz_stream stream{};
  check_codec(BZ2_bzCompressInit(&stream, level, 0, 0) == BZ_OK);
  const std::unique_ptr<bz_stream, int (*)(bz_stream*)> owner(&stream, BZ2_bzCompressEnd);
  pump(bytes, sink, [&](Flow& flow) {
    return advance_stream(stream, flow, [&](bool is_all) {
             return BZ2_bzCompress(&stream, is_all ? BZ_FINISH : BZ_RUN);
           }) == BZ_STREAM_END;
  });
}

void unpack_bzip2(std::string_view packed, int64_t /*size*/, const ByteSink& sink) {
  bz_stream stream{};
  check_codec(BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK);
  const std::unique_ptr<bz_stream, int (*)(bz_stream*)> owner(&stream, BZ2_bzDecompressEnd);
  pump(packed, sink, [&](Flow& flow) {
    const int status =
        advance_stream(stream, flow, [&](bool) { return BZ2_bzDecompress(&stream); });
    check_sound(status == BZ_OK || status == BZ_STREAM_END);
    return status == BZ_STREAM_END;
  });
}

// In one call, so that the frame has its size, without which Python's zstd cannot read it.
void pack_zstd(std::string_view bytes, int level, const ByteSink& sink) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), level);
  check_codec(ZSTD_isError(size) == 0);
  sink(std::string_view(packed).substr(0, size));
}

void unpack_zstd(std::string_view packed, int64_t /*size*/, const ByteSink& sink) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  check_codec(context != nullptr);
  pump(packed, sink, [&](Flow& flow) {
    ZSTD_inBuffer input{flow.input.data(), flow.input.size(), 0};
    ZSTD_outBuffer output{flow.output, flow.room, 0};
    const size_t rest = ZSTD_decompressStream(context.get(), &output, &input);
    check_sound(ZSTD_isError(rest) == 0);
    flow.input.remove_prefix(input.pos);
    flow.room -= output.pos;
    return rest == 0 && flow.input.empty();
  });
}

void pack_brotli(std::string_view bytes, int level, const ByteSink& sink) {
  size_t size = BrotliEncoderMaxCompressedSize(bytes.size());
  std::string packed(size, '\0');
  check_codec(BrotliEncoderCompress(level, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, bytes.size(),
                                    bytes_at<uint8_t>(bytes), &size,
                                    reinterpret_cast<uint8_t*>(packed.data())) == BROTLI_TRUE);
  sink(std::string_view(packed).substr(0, size));
}

void unpack_brotli(std::string_view packed, int64_t /*size*/, const ByteSink& sink) {
  const std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state(
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
  check_codec(state != nullptr);
  pump(packed, sink, [&](Flow& flow) {
    size_t left = flow.input.size();
    const uint8_t* input = bytes_at<uint8_t>(flow.input);
    auto* output = reinterpret_cast<uint8_t*>(flow.output);
    const BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state.get(), &left, &input, &flow.room, &output, nullptr);
    check_sound(result != BROTLI_DECODER_RESULT_ERROR);
    flow.input.remove_prefix(flow.input.size() - left);
    return result == BROTLI_DECODER_RESULT_SUCCESS;
  });
}

void pack_snappy(std::string_view bytes, int /*level*/, const ByteSink& sink) {
  size_t size = snappy_max_compressed_length(bytes.size());
  std::string packed(size, '\0');
  check_codec(snappy_compress(bytes.data(), bytes.size(), packed.data(), &size) == SNAPPY_OK);
  sink(std::string_view(packed).substr(0, size));
}

// It cannot stream, so it is checked before anything is allocated.
void unpack_snappy(std::string_view packed, int64_t size, const ByteSink& sink) {
  size_t claimed = 0;
  check_sound(snappy_uncompressed_length(packed.data(), packed.size(), &claimed) == SNAPPY_OK);
  require(std::cmp_less_equal(claimed, size), "it unpacks to more than its {} bytes", size);
  check_sound(snappy_validate_compressed_buffer(packed.data(), packed.size()) == SNAPPY_OK);
  std::string bytes(claimed, '\0');
  check_sound(snappy_uncompress(packed.data(), packed.size(), bytes.data(), &claimed) == SNAPPY_OK);
  sink(bytes);
}

}  // namespace

struct ShardCodec::Method {
  std::string_view name;
  int lowest_level;
  int highest_level;
  int usual_level;
  decltype(&pack_gzip) pack;
  decltype(&unpack_gzip) unpack;
};

ShardCodec::ShardCodec(const std::string& name) {
  static constexpr std::array<Method, 5> methods{{{"br", 0, 11, 11, pack_brotli, unpack_brotli},
                                                  {"bz2", 1, 9, 9, pack_bzip2, unpack_bzip2},
                                                  {"gz", 0, 9, 9, pack_gzip, unpack_gzip},
                                                  {"snappy", 1, 0, 0, pack_snappy, unpack_snappy},
                                                  {"zstd", 1, 22, 3, pack_zstd, unpack_zstd}}};
  for (const Method& method : methods) {
    method_ = &method;
    level_ = method.usual_level;
    if (name == method.name) return;
    for (level_ = method.lowest_level; level_ <= method.highest_level; ++level_) {
      if (name == fmt::format("{}:{}", method.name, level_)) return;
    }
  }
  fail<UsageError>(
      "unknown compression {}; they are br[:0-11], bz2[:1-9], gz[:0-9], snappy and zstd[:1-22]",
      in_quotes(name));
}

std::string_view ShardCodec::extension() const { return method_->name; }

std::string ShardCodec::compress(std::string_view bytes) const {
  std::string packed;
  method_->pack(bytes, level_, [&](std::string_view piece) { packed += piece; });
  return packed;
}

void ShardCodec::decompress(std::string_view packed, int64_t size, const ByteSink& sink) const {
  int64_t made = 0;
  method_->unpack(packed, size, [&](std::string_view piece) {
    made += std::ssize(piece);
    require(made <= size, "it unpacks to more than its {} bytes", size);
    sink(piece);
  });
  require(made == size, "it unpacks to {} bytes, and not {}", made, size);
}

}  // namespace stretto::data
