#include "node/transport/environment.hpp"

#include <spdlog/spdlog.h>

namespace gyre {

void TroubleLog::warn(Kind kind, const std::string& message) {
  constexpr std::chrono::seconds kQuietTime{15};
  const auto now = SteadyClock::now();
  auto& quiet_until = quiet_until_[kind];
  if (now < quiet_until) return;
  quiet_until = now + kQuietTime;
  spdlog::warn("{}", message);
}

std::string_view explain_handshake(const SocketMonitor::Event& failure, bool have_keys) {
  const bool mismatch = failure.kind == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
                        failure.detail == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH;
  if (mismatch) {
    return have_keys ? "this node has secrets and the other has none. Start every node with "
                       "--secrets and a copy of the same directory"
                     : "the other node has secrets and this one has none. Start every node with "
                       "--secrets and a copy of the same directory";
  }
  return have_keys ? "the other side has a different key or none, or is no running Gyre node. "
                     "Start every node with --secrets and a copy of the same directory"
                   : "the other side needs a key, or is no running Gyre node. If any node has "
                     "--secrets, give every node a copy of the same directory";
}

}  // namespace gyre
