#include <webp/demux.h>

#include <memory>
#include <vector>

#include "images/decoder.h"
#include "images/orientation.h"
#include "io/shared_library.h"

namespace stretto::data {
namespace {

/// The decoder of animations takes still images too.
struct WebpLibrary {
  WebpLibrary() {
    const SharedLibrary library(STRETTO_WEBPDEMUX_NAME, STRETTO_WEBPDEMUX_DIR, "libwebpdemux2");
    library.find(demux, "WebPDemuxInternal");
    library.find(delete_demuxer, "WebPDemuxDelete");
    library.find(feature, "WebPDemuxGetI");
    library.find(chunk, "WebPDemuxGetChunk");
    library.find(new_decoder, "WebPAnimDecoderNewInternal");
    library.find(next_frame, "WebPAnimDecoderGetNext");
    library.find(delete_decoder, "WebPAnimDecoderDelete");
  }

  decltype(&WebPDemuxInternal) demux{};
  decltype(&WebPDemuxDelete) delete_demuxer{};
  decltype(&WebPDemuxGetI) feature{};
  decltype(&WebPDemuxGetChunk) chunk{};
  decltype(&WebPAnimDecoderNewInternal) new_decoder{};
  decltype(&WebPAnimDecoderGetNext) next_frame{};
  decltype(&WebPAnimDecoderDelete) delete_decoder{};
};

const WebpLibrary& webp() {
  static const WebpLibrary library;
  return library;
}

class WebpDecoder : public Decoder {
 public:
  explicit WebpDecoder(std::string_view bytes)
      : data_{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()},
        demuxer_(webp().demux(&data_, 0, nullptr, WEBP_DEMUX_ABI_VERSION), webp().delete_demuxer) {
    require(demuxer_ != nullptr, "the WebP is truncated or damaged");
  }

  Size2d size() const override {
    return {webp().feature(demuxer_.get(), WEBP_FF_CANVAS_HEIGHT),
            webp().feature(demuxer_.get(), WEBP_FF_CANVAS_WIDTH)};
  }

  int orientation() const override { return orientation_in(chunk("EXIF"), chunk("XMP ")); }

  PixelBlock decode(const Window& /*wanted*/, int64_t /*reduction*/) override {
    const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
        webp().new_decoder(&data_, nullptr, WEBP_DEMUX_ABI_VERSION), webp().delete_decoder);
    uint8_t* rgba = nullptr;
    int time = 0;
    require(decoder != nullptr && webp().next_frame(decoder.get(), &rgba, &time) != 0,
            "the WebP cannot be decoded");
    pixels_.assign(rgba, rgba + 4 * size().height * size().width);
    lay_on_white(pixels_);
    return {pixels_.data(), 3, {.size = size()}};
  }

 private:
  std::string_view chunk(const char* name) const {
    WebPChunkIterator found{};
    if (webp().chunk(demuxer_.get(), name, 1, &found) == 0) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  }

  WebPData data_;
  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer_;
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> webp_decoder(std::string_view bytes) {
  return std::make_unique<WebpDecoder>(bytes);
}

}  // namespace stretto::data
