#include "node/wire/frame.hpp"

#include "storage/codec.hpp"

namespace gyre {
namespace {

template <typename T>
std::optional<T> take(std::string_view& frame) {
  std::optional<T> value(std::in_place);
  if (!codec::take(frame, *value)) value.reset();
  return value;
}

}  // namespace

void begin_frame(std::string& frame, const Envelope& envelope) {
  frame += kWireFormat;
  codec::append(frame, envelope);
}

void append_message(std::string& frame, const Message& message) {
  codec::append(frame, message);
}

std::optional<Envelope> take_envelope(std::string_view& frame) {
  if (!frame.starts_with(kWireFormat)) return std::nullopt;
  frame.remove_prefix(1);
  return take<Envelope>(frame);
}

std::optional<Message> take_message(std::string_view& frame) {
  return take<Message>(frame);
}

}  // namespace gyre
