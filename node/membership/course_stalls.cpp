// Tells the operator why a ring change does not get on.
#include <fmt/format.h>

#include <algorithm>

#include "node/membership/course.hpp"

namespace gyre {

std::string explain_transfer_stall(const NodeState& fetcher, const Gossiper& gossiper) {
  const Transfer& transfer = fetcher.transfer;
  const std::string source = transfer.stalled_on ? "node " + name_of(transfer.stalled_on, gossiper)
                                                 : "the nodes that it fetches from";
  switch (transfer.stall) {
    case Stall::disk_full:
      return fmt::format("the disk of node {} is full. Free some space there.", fetcher.address);
    case Stall::disk_behind:
      return fmt::format("the disk of node {} does not keep up. Check it.", fetcher.address);
    case Stall::no_answer:
      return fmt::format("node {} gets no answer from {}. Check the network between them.",
                         fetcher.address, source);
    case Stall::source_damaged:
      return fmt::format("node {} needs data that is damaged on {}. See `gyre status`.",
                         fetcher.address, source);
    case Stall::contended:
      return fmt::format(
          "node {} needs keys whose replicas differ, and the rounds that would settle them fail. "
          "Check those nodes' logs.",
          fetcher.address);
    case Stall::none:
      break;
  }
  return {};
}

std::string Course::explain_stall() const {
  if (!written_off().empty()) {
    const auto survivor = missing_survivor();
    if (!survivor) return {};
    return fmt::format(
        "the recovery needs every survivor, and node {} is down. Start it, or run `gyre recover` "
        "again to give it up too.",
        name_of(*survivor, gossiper_));
  }
  if (!has_voting_majority()) return kNoVotingMajority;
  for (const NodeId id : recoverers_) {
    if (!wishes_.down.contains(id)) continue;
    return fmt::format(
        "node {} began a recovery, and only it knows whether that was finished. Start it or, if it "
        "is dead for good, run `gyre recover --force`.",
        name_of(id, gossiper_));
  }
  if (!ring().joint) {
    const auto& [change, holds] = feasible_agenda();
    if (holds.empty() || !change.empty() || is_aborting()) return {};
    const Hindrance& hindrance = holds.front().hindrance;
    if (hindrance.cause != Hindrance::Cause::is_up) return explain(hindrance, gossiper_);
    return fmt::format("node {} is to be replaced, but has not been found dead yet.",
                       to_string(hindrance.node));
  }
  if (next_step() != Step::none) return {};
  if (const auto absent = absentees(); !absent.empty()) {
    return explain({Hindrance::Cause::gainer_down, absent.front()}, gossiper_) +
           " If it stays down, the change is undone.";
  }
  const auto hindrance = find_hindrance(*topology_, wishes_.down);
  if (hindrance && hindrance->cause == Hindrance::Cause::no_majority) {
    return explain(*hindrance, gossiper_);
  }
  for (const auto& [id, share] : fetchers_) {
    if (has_synced(id)) continue;
    const NodeState& fetcher = *gossiper_.find(id);
    if (fetcher.transfer.epoch == ring().stage() && fetcher.transfer.stall != Stall::none) {
      return explain_transfer_stall(fetcher, gossiper_);
    }
  }
  if (const auto mender = mender_in_the_way(); mender && progress() >= 1) {
    return fmt::format("node {} must first mend its damaged data. See `gyre status`.",
                       name_of(*mender, gossiper_));
  }
  return {};
}

}  // namespace gyre
