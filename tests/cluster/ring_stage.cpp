#include "tests/cluster/ring_stage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/catch.hpp"
#include "tests/cluster/stage.hpp"

namespace gyre {

std::string key_name(int i) {
  return i % 3 == 0 ? fmt::format("{{tag{}}}{}", i % 30, i) : fmt::format("key{}", i);
}

void set_all(SimCluster& cluster, int via, const std::string& value) {
  std::vector<Words> writes;
  writes.reserve(kKeys);
  for (int i = 0; i < kKeys; ++i) writes.push_back({"SET", key_name(i), value});
  for (const auto& reply : cluster.run_all(via, writes)) REQUIRE(reply.text == "OK");
}

long count_holding(SimCluster& cluster, int via, const std::string& value) {
  std::vector<Words> reads;
  reads.reserve(kKeys);
  for (int i = 0; i < kKeys; ++i) reads.push_back({"GET", key_name(i)});
  const auto replies = cluster.run_all(via, reads);
  return std::count_if(replies.begin(), replies.end(),
                       [&](const SimReply& reply) { return reply.text == value; });
}

int copies_stored(SimCluster& cluster) {
  cluster.run_for(1s);
  int copies = 0;
  for (int node = 0; node < cluster.size(); ++node) {
    if (cluster[node].powered()) copies += cluster.admin(node, "tablestats")["keys"].get<int>();
  }
  return copies;
}

int join(SimCluster& cluster) {
  const int node = cluster.add_machine();
  cluster[node].start();
  return node;
}

void decommission(SimCluster& cluster, int node, int members_after) {
  REQUIRE(cluster.admin(node, "decommission force").is_object());
  REQUIRE(cluster.scheduler().run_until([&] { return !cluster[node].powered(); }, 60s));
  REQUIRE(cluster[node].departed());
  cluster.settle(members_after);
}

bool mentions(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

NodeId id_of(SimCluster& cluster, int node) {
  return cluster[node].stored_member().value().id;
}

std::string ask(SimCluster& cluster, int via, const std::string& request, int about) {
  return cluster.run(via, fmt::format("GYRE.ADMIN {}{}", request,
                                      about < 0 ? "" : " " + to_string(id_of(cluster, about))));
}

std::string recover(SimCluster& cluster, int via, const std::vector<int>& dead,
                    const std::string& mode) {
  std::string request = "recover " + mode;
  for (const int node : dead) request += " " + to_string(id_of(cluster, node));
  return ask(cluster, via, request);
}

bool accepted(const std::string& reply) {
  UNSCOPED_INFO(reply);
  return reply.starts_with('{');
}

void kill(SimCluster& cluster, const std::vector<int>& nodes) {
  for (const int node : nodes) cluster[node].cut_power();
  cluster.run_for(4s);
}

void block_handoff(SimCluster& cluster, int only_of) {
  cluster.network().drop_if = [only_of](int from, int, const Message& message) {
    return (only_of < 0 || from == only_of) && is<SyncMessage, SyncCall>(message);
  };
}

void unblock_handoff(SimCluster& cluster) {
  cluster.network().drop_if = nullptr;
}

Ring ring_at(SimCluster& cluster, int node) {
  return cluster[node].stored_ring().value();
}

void await_joint(SimCluster& cluster, int node) {
  REQUIRE(
      eventually(cluster, 10s, [&] { return cluster[node].stored_ring().value_or(Ring()).joint; }));
}

std::string stall_at(SimCluster& cluster, int node) {
  return cluster.admin(node, "netstats").at("change").at("stall");
}

bool has_warned(const Machine& machine, const char* part) {
  return std::ranges::any_of(machine.warnings(),
                             [&](const std::string& warning) { return mentions(warning, part); });
}

}  // namespace gyre
