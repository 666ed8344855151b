#include "node/core/admin.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>
#include <utility>

#include "node/core/census.hpp"
#include "node/core/node.hpp"
#include "node/core/reports.hpp"
#include "node/handoff/duties.hpp"
#include "node/repair/repair.hpp"
#include "node/version.hpp"

namespace gyre {
namespace {

// Thrown with the cause and the remedy, before `done` has been used.
struct Refused : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Request {
  const Administered& node;
  std::span<const std::string> arguments;
  Callback<AdminReply> done;
};

AdminReply success(const Json& report) {
  return {true, report.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

std::string in_quotes(std::string_view text) {
  return fmt::format("'{}'", absl::CHexEscape(std::string(text.substr(0, 100))));
}

ClusterView view_of(const Administered& node) {
  if (!node.context.standing.topology) throw Refused(*node.lobby.obstacle());
  return {*node.context.standing.topology, *node.membership.gossiper()};
}

const Keyspace& keyspace_of(const Request& request) {
  const std::string name = request.arguments.empty() ? "0" : request.arguments.front();
  for (const auto& keyspace : view_of(request.node).topology.ring().keyspaces) {
    if (keyspace.name == name || std::to_string(keyspace.db) == name) return keyspace;
  }
  throw Refused(
      fmt::format("there is no keyspace {}; `gyre describecluster` lists them", in_quotes(name)));
}

const char* own_state(const Administered& node) {
  const Standing& standing = node.context.standing;
  if (!standing.topology) return "discovering";
  if (node.membership.removed()) return "decommissioned";
  const Member* self = standing.topology->member(standing.id);
  return self != nullptr ? state_name(view_of(node), *self) : "joining";
}

const char* room_name(Room room) {
  return room == Room::ample ? "ok" : room == Room::low ? "low" : "full";
}

std::size_t damaged_spans(const Administered& node) {
  return node.sync.shard.replica.doubts().spans().size();
}

void info(Request& request) {
  const Administered& node = request.node;
  const Standing& standing = node.context.standing;
  const Identity& identity = node.membership.identity();
  request.done(success({{"id", to_string(standing.id)},
                        {"address", standing.address},
                        {"cluster_name", identity.cluster_name},
                        {"cluster_id", standing.cluster ? to_string(standing.cluster) : ""},
                        {"dc", identity.profile.dc},
                        {"rack", identity.profile.rack},
                        {"host", identity.profile.host},
                        {"weight", identity.profile.weight},
                        {"state", own_state(node)},
                        {"serving", !node.lobby.obstacle()},
                        {"epoch", standing.epoch()},
                        {"boot", standing.boot},
                        {"uptime_seconds", (node.context.runtime.now() - node.started) / 1s},
                        {"load_bytes", node.context.store.approximate_bytes()},
                        {"disk", room_name(node.context.store.room())},
                        {"damaged_spans", damaged_spans(node)},
                        {"cache_bytes", node.sync.shard.partitions.bytes()},
                        {"cache_limit_bytes", node.cache_limit_bytes},
                        {"version", kVersion}}));
}

void tablestats(Request& request) {
  Store& store = request.node.context.store;
  const auto span =
      request.arguments.empty() ? span_of_all_data() : span_of(keyspace_of(request).generation);
  take_census(store, span, [&store, done = std::move(request.done)](Census census) mutable {
    done(success({{"keys", census.keys},
                  {"tombstones", census.tombstones},
                  {"rows", census.rows},
                  {"disk_bytes", store.approximate_bytes()}}));
  });
}

void netstats(Request& request) {
  const Administered& node = request.node;
  const RepairCounts& counts = node.repair.counts();
  request.done(success({{"received_bytes", node.sync.exchange.received_bytes()},
                        {"sent_bytes", node.sync.exchange.sent_bytes()},
                        {"hint_bytes", node.repair.hints().bytes()},
                        {"hinted_records", counts.hinted_records},
                        {"dropped_hints", counts.dropped_hints},
                        {"repaired_records", counts.repaired_records},
                        {"purged_tombstones", counts.purged_tombstones},
                        {"expired_keys", counts.expired_keys},
                        {"scanned_bytes", counts.scanned_bytes},
                        {"damaged_spans", damaged_spans(node)}}));
}

void repair(Request& request) {
  Repair& repair = request.node.repair;
  const std::string& mode = request.arguments.front();
  request.arguments = request.arguments.subspan(1);
  if (mode == "start") {
    if (const auto obstacle = request.node.lobby.obstacle()) throw Refused(*obstacle);
    repair.forced().start(
        request.arguments.empty() ? std::nullopt : std::optional(keyspace_of(request).generation));
  } else if (mode == "accept-loss" && request.arguments.empty()) {
    return request.done(success({{"spans", repair.accept_loss()}}));
  } else if (mode != "status" || !request.arguments.empty()) {
    throw Refused("repair takes start [KEYSPACE], status or accept-loss");
  }
  const auto& status = repair.forced().status();
  request.done(success({{"running", status.running},
                        {"progress", status.progress},
                        {"compared_bytes", status.compared_bytes},
                        {"differing_records", status.differing_records},
                        {"error", status.error}}));
}

void compact(Request& request) {
  Store& store = request.node.context.store;
  if (store.room() == Room::none) {
    throw Refused("the disk is full, and compacting needs some room. Free a little first.");
  }
  store.reclaim(
      span_of_all_data(), [&store, before = store.approximate_bytes(),
                           done = std::move(request.done)](const DiskError& error) mutable {
        if (error) return done({false, "cannot compact: " + *error});
        done(success({{"bytes_before", before}, {"bytes_after", store.approximate_bytes()}}));
      });
}

void drain(Request& request) {
  request.done(success(Json::object()));
  request.node.context.runtime.defer([&host = request.node.host] { host.on_drain_requested(); });
}

// The transition in which this node would leave, with all that is already waiting.
Topology plan_departure(const Administered& node) {
  const ClusterView view = view_of(node);
  const NodeId self = node.context.standing.id;
  if (node.membership.removed()) throw Refused("this node has already left its cluster");
  const Member* member = view.topology.member(self);
  if (member == nullptr || member->state == MemberState::joining) {
    throw Refused("this node is still joining; wait until `gyre status` shows it as UN");
  }
  const Ring& ring = view.topology.ring();
  if (member->state == MemberState::leaving) return view.topology;

  const Topology stable(ring.joint ? commit_transition(ring) : ring);
  Change change = wanted_change(stable, view.gossiper);
  if (std::count(change.leave.begin(), change.leave.end(), self) == 0) change.leave.push_back(self);
  if (const auto obstacle = find_obstacle(stable.ring(), change)) {
    throw Refused(*obstacle + ". Add a node first, or just stop this one.");
  }
  return Topology(begin_transition(stable.ring(), change));
}

void decommission(Request& request) {
  const auto& mode = request.arguments.front();
  if (mode != "plan" && mode != "start" && mode != "force") {
    throw Refused("decommission takes plan, start or force");
  }
  const Topology joint = plan_departure(request.node);
  const ClusterView view{joint, view_of(request.node).gossiper};
  const Json plan = plan_report(view, joint.ring().keyspaces.front());
  if (mode == "plan") return request.done(success(plan));

  if (mode == "start" && !request.node.membership.identity().leaving) {
    if (plan["replicas_after"] < plan["replicas_before"]) {
      throw Refused(fmt::format(
          "without this node each key would have {} copies instead of {}. Add a node first, or "
          "pass --force.",
          plan["replicas_after"].dump(), plan["replicas_before"].dump()));
    }
    for (const auto id : members_that_sync(joint)) {
      if (view.is_up(id)) continue;
      throw Refused(fmt::format(
          "node {} must take over data, but is down. Start it first, or pass --force to wait for "
          "it.",
          view.address(joint.member(id)->number)));
    }
  }
  request.node.membership.request_leave(
      [reply = success(plan), done = std::move(request.done)]() mutable { done(reply); });
}

struct Verb {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  void (*serve)(Request&);
};

constexpr std::array<Verb, 12> kVerbs{{
    {"status", 0, 1,
     [](Request& r) { r.done(success(status_report(view_of(r.node), keyspace_of(r)))); }},
    {"ring", 0, 1,
     [](Request& r) { r.done(success(ring_report(view_of(r.node), keyspace_of(r)))); }},
    {"getendpoints", 2, 2,
     [](Request& r) {
       r.done(success(endpoints_report(view_of(r.node), keyspace_of(r), r.arguments[1])));
     }},
    {"describecluster", 0, 0,
     [](Request& r) {
       r.done(success(cluster_report(view_of(r.node), r.node.membership.identity().cluster_name)));
     }},
    {"gossipinfo", 0, 0,
     [](Request& r) { r.done(success(gossip_report(view_of(r.node).gossiper))); }},
    {"info", 0, 0, info},
    {"tablestats", 0, 1, tablestats},
    {"netstats", 0, 0, netstats},
    {"repair", 1, 2, repair},
    {"compact", 0, 0, compact},
    {"drain", 0, 0, drain},
    {"decommission", 1, 1, decommission},
}};

}  // namespace

void administer(const Administered& node, const std::vector<std::string>& words,
                Callback<AdminReply> done) {
  const std::string name = words.empty() ? "" : absl::AsciiStrToLower(words.front());
  const auto* verb = std::find_if(kVerbs.begin(), kVerbs.end(),
                                  [&](const Verb& known) { return known.name == name; });
  if (verb == kVerbs.end()) return done({false, "unknown GYRE.ADMIN verb " + in_quotes(name)});
  Request request{node, std::span(words).subspan(1), std::move(done)};
  const auto count = request.arguments.size();
  if (count < verb->least_arguments || count > verb->most_arguments) {
    return request.done({false, "wrong number of arguments for GYRE.ADMIN " + name});
  }
  try {
    verb->serve(request);
  } catch (const Refused& refused) {
    request.done({false, refused.what()});
  }
}

}  // namespace gyre
