#include "node/wire/frame.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/fuzz/values.hpp"

// Bytes from a peer.
namespace gyre::fuzz {
namespace {

// Encodes anew as much of `frame` as decodes, and moves `frame` past that.
std::string rewrite(std::string_view& frame) {
  std::string again;
  const auto envelope = take_envelope(frame);
  if (!envelope) return again;
  begin_frame(again, *envelope);
  while (!frame.empty()) {
    const std::size_t before = frame.size();
    const auto message = take_message(frame);
    if (!message) break;
    INVARIANT(frame.size() < before);
    check_rings_in(*message);
    append_message(again, *message);
  }
  return again;
}

bool run(std::string_view input) {
  const std::string canonical = rewrite(input);
  std::string_view rest = canonical;
  INVARIANT(rewrite(rest) == canonical && rest.empty());
  return !canonical.empty() && input.empty();
}

std::string make_frame(Random& random) {
  std::string frame;
  begin_frame(frame, make<Envelope>(random));
  for (auto messages = 1 + random.below(3); messages > 0; --messages) {
    append_message(frame, make<Message>(random));
  }
  return frame;
}

}  // namespace

const Target kFrames{"frames", run, make_frame};

}  // namespace gyre::fuzz
