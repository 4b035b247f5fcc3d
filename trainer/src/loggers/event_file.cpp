#include "loggers/event_file.h"

#include <array>
#include <bit>

#include "core/stopwatch.h"
#include "json_text.h"

namespace stretto::event_file {
namespace {

template <class Number>
std::string little_endian(Number value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(value);
  return {bytes.begin(), bytes.end()};
}

/// The few kinds of field that events need, by their numbers in TensorBoard's .proto files.
class Message {
 public:
  Message& integer(int field, uint64_t value) {
    start(field, 0);
    add_varint(value);
    return *this;
  }
  template <class Float>
  Message& real(int field, Float value) {
    start(field, sizeof(Float) == 8 ? 1 : 5);
    bytes_ += little_endian(value);
    return *this;
  }
  Message& text(int field, const std::string& value) {
    start(field, 2);
    add_varint(value.size());
    bytes_ += value;
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void start(int field, int wire_type) { add_varint(field * 8 + wire_type); }
  void add_varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

/// CRC-32C, rotated and offset as the format has it.
std::string masked_crc(const std::string& bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78);
  }
  return little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string framed(const Message& event) {
  const std::string length = little_endian<uint64_t>(event.bytes().size());
  return length + masked_crc(length) + event.bytes() + masked_crc(event.bytes());
}

Message event_at(int64_t step) { return Message().real(1, unix_seconds()).integer(2, step); }

}  // namespace

std::string first_record() { return framed(event_at(0).text(3, "brain.Event:2")); }

std::string scalars_record(int64_t step, const MetricValues& values) {
  Message summary;
  for (const auto& [tag, value] : values)
    summary.message(1, Message().text(1, as_utf8(tag)).real(2, static_cast<float>(value)));
  return framed(event_at(step).message(5, summary));
}

std::string text_record(int64_t step, const std::string& tag, const std::string& markdown) {
  constexpr int string_dtype = 7;
  const Message tensor = Message().integer(1, string_dtype).text(8, as_utf8(markdown));
  const Message metadata = Message().message(1, Message().text(1, "text"));
  return framed(event_at(step).message(
      5, Message().message(1, Message().text(1, tag).message(8, tensor).message(9, metadata))));
}

}  // namespace stretto::event_file
