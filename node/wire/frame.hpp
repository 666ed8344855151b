#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/runtime/threads.hpp"
#include "node/wire/messages.hpp"

// A frame is a format byte, the ballot clock in eight bytes, and then in MessagePack the rest of
// the envelope and any number of messages.
namespace gyre {

inline constexpr char kWireFormat = 1;

// Which of a node's shards has the partitions with this token.
unsigned shard_of(Token token, unsigned shards);

// Empty for a message to the node as a whole.
std::optional<unsigned> shard_of(const Message& message, unsigned shards);

struct ShardAddress {
  unsigned index = 0;
  unsigned of = 1;  // As the sender last heard.
  GYRE_FIELDS(index, of)

  bool well_formed() const { return index < of; }
};

struct Envelope {
  ClusterId cluster;  // Zero while the sender has none.
  NodeId from;
  std::string from_address;
  NodeId to;  // Zero for whoever is at the address.
  Epoch epoch = 0;
  std::uint64_t counter = 0;  // The sender's ballot clock, when the frame left.
  Strain strain;
  unsigned shards = 1;                   // The sender's.
  std::optional<ShardAddress> to_shard;  // Set if all the messages are for that one.
  GYRE_FIELDS(cluster, from, from_address, to, epoch, strain, shards, to_shard)

  bool well_formed() const {
    return from && from_address.size() < 512 && shards >= 1 && shards <= kMostThreads;
  }
};

// `frame` is empty.
void begin_frame(std::string& frame, const Envelope& envelope);
void stamp_frame(std::string& frame, std::uint64_t counter);
void append_message(std::string& frame, const Message& message);

// Each moves `frame` past what it returns. Empty if the bytes are malformed.
std::optional<Envelope> take_envelope(std::string_view& frame);
std::optional<Message> take_message(std::string_view& frame);

}  // namespace gyre
