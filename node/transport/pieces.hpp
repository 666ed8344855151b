#pragma once

#include <boost/endian/buffers.hpp>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "node/runtime/network.hpp"
#include "node/transport/environment.hpp"

// ZeroMQ bounds its queues in messages. To bound them in bytes, a frame larger than kPieceBytes
// travels as several messages, each of two parts: a PieceHeader and a piece.
namespace gyre {

inline constexpr std::size_t kPieceBytes = std::size_t{2} << 20U;

struct PieceHeader {
  boost::endian::big_uint64_buf_t link;   // Random.
  boost::endian::big_uint32_buf_t frame;  // Counts the link's frames.
  boost::endian::big_uint32_buf_t frame_bytes;
  boost::endian::big_uint32_buf_t offset;
};

// Joins pieces, of one frame at a time for each link. A frame that misses a piece is dropped, and
// so is one that would take the unfinished frames past `limit` bytes.
class PieceJoiner {
 public:
  explicit PieceJoiner(std::size_t limit = 2 * kMaxFrameBytes) : limit_(limit) {}

  // Gives the frame that this piece completes. The arguments may hold anything.
  std::optional<std::string> add(std::string_view header, std::string_view piece,
                                 SteadyClock::time_point now);

  // Drops the frames whose senders seem gone.
  void expire(SteadyClock::time_point now);

 private:
  struct Unfinished {
    std::uint32_t frame = 0;
    std::size_t frame_bytes = 0;
    std::string bytes;
    SteadyClock::time_point last_piece;
  };
  using ByLink = std::map<std::uint64_t, Unfinished>;

  std::string remove(ByLink::iterator entry);

  std::size_t limit_;
  std::size_t announced_bytes_ = 0;
  ByLink unfinished_;
};

}  // namespace gyre
