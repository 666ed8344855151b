#include "node/wire/frame.hpp"

#include <boost/endian/conversion.hpp>

#include "storage/codec.hpp"

namespace gyre {
namespace {

constexpr std::size_t kHeaderBytes = 1 + sizeof(std::uint64_t);
constexpr std::size_t kMostEnvelopeBytes = 1024;

template <typename T>
std::optional<T> take(std::string_view& frame) {
  std::optional<T> value(std::in_place);
  if (!codec::take(frame, *value)) value.reset();
  return value;
}

}  // namespace

// The lowest bits of a token are zero, and the highest choose the nodes.
unsigned shard_of(Token token, unsigned shards) {
  const std::uint64_t bits = static_cast<std::uint32_t>(token.value / kKeyTokenStep);
  return static_cast<unsigned>((bits * shards) >> 32U);
}

std::optional<unsigned> shard_of(const Message& message, unsigned shards) {
  if (const auto* request = std::get_if<ReplicaRequest>(&message)) {
    return shard_of(partition_in(*request).token(), shards);
  }
  if (const auto* reply = std::get_if<ReplicaReply>(&message)) {
    return std::visit([&](const auto& held) { return held.id.shard % shards; }, *reply);
  }
  return std::nullopt;
}

void begin_frame(std::string& frame, const Envelope& envelope) {
  frame.assign(kHeaderBytes, kWireFormat);
  stamp_frame(frame, envelope.counter);
  codec::append(frame, envelope);
}

void stamp_frame(std::string& frame, std::uint64_t counter) {
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(&frame[1]), counter);
}

void append_message(std::string& frame, const Message& message) {
  codec::append(frame, message);
}

std::optional<Envelope> take_envelope(std::string_view& frame) {
  if (frame.size() < kHeaderBytes || !frame.starts_with(kWireFormat)) return std::nullopt;
  const auto counter =
      boost::endian::load_big_u64(reinterpret_cast<const unsigned char*>(&frame[1]));
  frame.remove_prefix(kHeaderBytes);
  const auto front = frame.substr(0, kMostEnvelopeBytes);
  auto rest = front;
  auto envelope = take<Envelope>(rest);
  if (!envelope || counter >= kMostCounter) return std::nullopt;
  frame.remove_prefix(front.size() - rest.size());
  envelope->counter = counter;
  return envelope;
}

std::optional<Message> take_message(std::string_view& frame) {
  return take<Message>(frame);
}

}  // namespace gyre
