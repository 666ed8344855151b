#include "node/core/admin.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "node/core/admin_request.hpp"
#include "node/core/census.hpp"
#include "node/core/changes.hpp"
#include "node/core/node.hpp"
#include "node/core/top_partitions.hpp"
#include "node/repair/repair.hpp"
#include "node/version.hpp"

namespace gyre {
namespace {

const Keyspace& keyspace_of(const AdminRequest& request) {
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
  return node.sync.shards.doubts().spans().size();
}

void info(AdminRequest& request) {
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
                        {"serving", !node.readiness.obstacle()},
                        {"epoch", standing.epoch()},
                        {"boot", standing.boot},
                        {"uptime_seconds", (node.context.runtime.now() - node.started) / 1s},
                        {"load_bytes", node.context.store.approximate_bytes()},
                        {"disk", room_name(node.context.store.room())},
                        {"damaged_spans", damaged_spans(node)},
                        {"cache_bytes", node.sync.shards.cache_bytes()},
                        {"cache_limit_bytes", node.cache_limit_bytes},
                        {"threads", standing.shards},
                        {"version", kVersion}}));
}

void tablestats(AdminRequest& request) {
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

void hottest(AdminRequest& request) {
  unsigned seconds = 0;
  if (!absl::SimpleAtoi(request.arguments[1], &seconds) || seconds < 1 || seconds > 600) {
    throw Refused("hottest takes a keyspace, and from 1 to 600 seconds");
  }
  sample_partitions(request, keyspace_of(request).db, std::chrono::seconds(seconds));
}

void netstats(AdminRequest& request) {
  const Administered& node = request.node;
  const RepairCounts& counts = node.repair.counts();
  const bool has_ring = node.context.standing.topology != nullptr;
  request.done(
      success({{"received_bytes", node.sync.exchange.received_bytes()},
               {"sent_bytes", node.sync.exchange.sent_bytes()},
               {"hint_bytes", node.repair.hints().bytes()},
               {"hinted_records", counts.hinted_records},
               {"dropped_hints", counts.dropped_hints},
               {"repaired_records", counts.repaired_records},
               {"purged_tombstones", counts.purged_tombstones},
               {"expired_keys", counts.expired_keys},
               {"scanned_bytes", counts.scanned_bytes},
               {"damaged_spans", damaged_spans(node)},
               {"stream_limit_mib_per_s", mib_per_s(node.membership.identity().stream_limit)},
               {"change", has_ring ? change_report(view_of(node)) : Json()},
               {"handoff", has_ring ? handoff_report(view_of(node)) : Json()}}));
}

void repair(AdminRequest& request) {
  Repair& repair = request.node.repair;
  const std::string& mode = request.arguments.front();
  request.arguments = request.arguments.subspan(1);
  if (mode == "start") {
    if (const auto obstacle = request.node.readiness.obstacle()) throw Refused(*obstacle);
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

void compact(AdminRequest& request) {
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

void drain(AdminRequest& request) {
  request.done(success(Json::object()));
  request.node.context.runtime.defer([&host = request.node.host] { host.on_drain_requested(); });
}

struct Verb {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  void (*serve)(AdminRequest&);
};

constexpr std::array<Verb, 20> kVerbs{{
    {"status", 0, 1,
     [](AdminRequest& r) { r.done(success(status_report(view_of(r.node), keyspace_of(r)))); }},
    {"ring", 0, 1,
     [](AdminRequest& r) { r.done(success(ring_report(view_of(r.node), keyspace_of(r)))); }},
    {"getendpoints", 2, 2,
     [](AdminRequest& r) {
       r.done(success(endpoints_report(view_of(r.node), keyspace_of(r), r.arguments[1])));
     }},
    {"describecluster", 0, 0,
     [](AdminRequest& r) {
       r.done(success(cluster_report(view_of(r.node), r.node.membership.identity().cluster_name)));
     }},
    {"gossipinfo", 0, 0,
     [](AdminRequest& r) { r.done(success(gossip_report(view_of(r.node).gossiper))); }},
    {"info", 0, 0, info},
    {"tablestats", 0, 1, tablestats},
    {"hottest", 2, 2, hottest},
    {"largest", 1, 1, [](AdminRequest& r) { weigh_partitions(r, keyspace_of(r).generation); }},
    {"netstats", 0, 0, netstats},
    {"repair", 1, 2, repair},
    {"compact", 0, 0, compact},
    {"drain", 0, 0, drain},
    {"join", 6, 7, preview_join},
    {"decommission", 1, 1, decommission},
    {"removenode", 2, 1 + kMostRequests, remove_nodes},
    {"reweight", 2, 2, reweight},
    {"abort", 1, 1, abort_change},
    {"recover", 1, 1 + kMostRequests, recover},
    {"setstreamthroughput", 0, 1, set_stream_throughput},
}};

}  // namespace

void administer(const Administered& node, const std::vector<std::string>& words,
                Callback<AdminReply> done) {
  const std::string name = words.empty() ? "" : absl::AsciiStrToLower(words.front());
  const auto* verb = std::find_if(kVerbs.begin(), kVerbs.end(),
                                  [&](const Verb& known) { return known.name == name; });
  if (verb == kVerbs.end()) return done({false, "unknown GYRE.ADMIN verb " + in_quotes(name)});
  AdminRequest request{node, std::span(words).subspan(1), std::move(done)};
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
