#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/wire/messages.hpp"

// A frame is a format byte, an envelope and any number of messages, in MessagePack.
namespace gyre {

inline constexpr char kWireFormat = 1;

struct Envelope {
  ClusterId cluster;  // Zero while the sender has none.
  NodeId from;
  std::string from_address;
  NodeId to;  // Zero for whoever is at the address.
  Epoch epoch = 0;
  std::uint64_t counter = 0;  // The sender's ballot clock.
  Strain strain;
  GYRE_FIELDS(cluster, from, from_address, to, epoch, counter, strain)

  bool well_formed() const { return from && from_address.size() < 512 && counter < kMostCounter; }
};

void begin_frame(std::string& frame, const Envelope& envelope);
void append_message(std::string& frame, const Message& message);

// Each moves `frame` past what it returns. Empty if the bytes are malformed.
std::optional<Envelope> take_envelope(std::string_view& frame);
std::optional<Message> take_message(std::string_view& frame);

}  // namespace gyre
