#include "node/commands/intake.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// What an argument costs beside its bytes, mostly when a command is split by partition.
constexpr std::size_t kArgumentBytes = 64;

// For the options that may follow a large value.
constexpr std::size_t kSlackBytes = 4 * kKiB;

std::size_t footprint(const RequestParser& parser) {
  return parser.held_bytes() + parser.held_arguments() * kArgumentBytes;
}

}  // namespace

std::optional<RequestParser::Status> Intake::parse(std::string_view& input, bool authenticated) {
  if (room() == 0 && !claim_more(authenticated)) return std::nullopt;
  auto piece = input.substr(0, room());
  const std::size_t offered = piece.size();
  const auto status = parser_.parse(piece, authenticated ? kRequestLimits : kUnauthenticatedLimits);
  input.remove_prefix(offered - piece.size());
  return status;
}

Intake::Parsed Intake::take() {
  std::size_t kept = 0;
  if (claimed_ != 0) {
    kept = footprint(parser_);
    account_.requests.set(account_.requests.bytes() - std::exchange(claimed_, 0) + kept);
  }
  return {parser_.take(), kept};
}

std::size_t Intake::room() const {
  const std::size_t covered = std::max(claimed_, kOwnBytes);
  return covered - std::min(covered, footprint(parser_));
}

void Intake::stop() {
  const Request discarded = parser_.take();
  account_.requests.stop_waiting();
  account_.requests.remove(std::exchange(claimed_, 0));
}

bool Intake::claim_more(bool authenticated) {
  Claim& claim = account_.requests;
  ClientBudget& budget = account_.budget;
  const std::size_t held = footprint(parser_);
  const std::size_t total = held + std::max(parser_.awaited_bytes(), held / 2) + kSlackBytes;
  Pool& pool = !authenticated                      ? budget.unauthenticated_requests
               : total < budget.least_huge_request ? budget.large_requests
                                                   : budget.huge_requests;
  if (claimed_ == 0 && !claim.move_to(pool)) return false;
  // Its earlier requests will end and wake it, so it has no need to join the line.
  if (claim.bytes() > claimed_ && !claim.has_room(total - claimed_)) return false;
  if (!claim.await(total - claimed_)) return false;
  claimed_ = total;
  parser_.reserve(parser_.held_bytes() + total - held);
  return true;
}

}  // namespace gyre
