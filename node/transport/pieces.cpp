#include "node/transport/pieces.hpp"

#include <cstring>

#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr auto kLongestGap = 5s;

}  // namespace

std::optional<std::string> PieceJoiner::add(std::string_view header, std::string_view piece,
                                            SteadyClock::time_point now) {
  PieceHeader place;
  if (header.size() != sizeof place) return std::nullopt;
  std::memcpy(&place, header.data(), sizeof place);

  auto entry = unfinished_.find(place.link.value());
  if (place.offset.value() == 0) {
    if (entry != unfinished_.end()) remove(entry);
    const std::size_t size = place.frame_bytes.value();
    if (size <= kPieceBytes || size > kMaxFrameBytes || announced_bytes_ + size > limit_)
      return std::nullopt;
    announced_bytes_ += size;
    entry = unfinished_.emplace(place.link.value(), Unfinished{place.frame.value(), size}).first;
    entry->second.bytes.reserve(size);
  }
  if (entry == unfinished_.end()) return std::nullopt;

  Unfinished& frame = entry->second;
  if (frame.frame != place.frame.value() || frame.bytes.size() != place.offset.value() ||
      frame.bytes.size() + piece.size() > frame.frame_bytes) {
    remove(entry);
    return std::nullopt;
  }
  frame.bytes.append(piece);
  frame.last_piece = now;
  if (frame.bytes.size() < frame.frame_bytes) return std::nullopt;
  return remove(entry);
}

void PieceJoiner::expire(SteadyClock::time_point now) {
  for (auto next = unfinished_.begin(); next != unfinished_.end();) {
    const auto entry = next++;
    if (now - entry->second.last_piece > kLongestGap) remove(entry);
  }
}

std::string PieceJoiner::remove(ByLink::iterator entry) {
  announced_bytes_ -= entry->second.frame_bytes;
  return std::move(unfinished_.extract(entry).mapped().bytes);
}

}  // namespace gyre
