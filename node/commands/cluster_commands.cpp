#include <fmt/core.h>

#include <vector>

#include "node/commands/server_handlers.hpp"
#include "node/commands/session.hpp"
#include "node/runtime/cluster_port.hpp"
#include "node/runtime/whole_node.hpp"
#include "ring/token.hpp"

namespace gyre::commands {
namespace {

constexpr std::string_view kNoRingYet = "this node has not joined a cluster yet";

std::shared_ptr<const SlotMap> slots_of(Backend& backend) {
  WholeNode* node = backend.whole_node();
  return node != nullptr ? node->slots() : nullptr;
}

// On the other port, SCAN covers the whole cluster, so such a client would see each key many times.
bool check_cluster_port(const ConnectionState& connection, Reply& reply) {
  if (connection.cluster_aware) return true;
  reply.error(
      fmt::format("ERR This instance has cluster support disabled on this port; use port {}",
                  connection.host.port + kClusterPortOffset));
  return false;
}

// Null, having replied with an error.
std::shared_ptr<const SlotMap> advertised_slots(const ConnectionState& connection, Reply& reply) {
  if (!check_cluster_port(connection, reply)) return nullptr;
  auto map = slots_of(connection.host.backend);
  if (!map) reply.error(fmt::format("CLUSTERDOWN {}", kNoRingYet));
  return map;
}

// Redis's have 40 digits.
std::string redis_id(NodeId id) {
  return fmt::format("{:016x}{:016x}00000000", id.high, id.low);
}

std::vector<std::vector<SlotMap::Range>> ranges_by_server(const SlotMap& map) {
  std::vector<std::vector<SlotMap::Range>> ranges(map.servers.size());
  for (const auto& range : map.ranges) ranges[range.server].push_back(range);
  return ranges;
}

void describe_shard_node(const SlotMap::Server& server, Reply& reply) {
  const auto text = [&](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  reply.map(7);
  text("id", redis_id(server.id));
  reply.bulk("port");
  reply.integer(server.port);
  text("ip", server.host);
  text("endpoint", server.host);
  text("role", "master");
  reply.bulk("replication-offset");
  reply.integer(0);
  text("health", server.up ? "online" : "fail");
}

}  // namespace

std::optional<std::string> redirection(Backend& backend, std::string_view partition) {
  const auto map = slots_of(backend);
  if (!map) return std::nullopt;
  const unsigned slot = slot_of(token_of(partition));
  const SlotMap::Server& server = map->server_of(slot);
  if (server.id == map->self || !server.up || backend.now() < map->redirects_from) {
    return std::nullopt;
  }
  return fmt::format("MOVED {} {}:{}", slot, server.host, server.port);
}

void cluster_keyslot(ConnectionState& connection, const Request& args, Reply& reply) {
  if (check_cluster_port(connection, reply))
    reply.integer(slot_of(token_of(partition_of(args[2]))));
}

void cluster_myid(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  if (const auto map = advertised_slots(connection, reply)) reply.bulk(redis_id(map->self));
}

// Slots that have no replica up do not stop the others.
void cluster_info(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  const auto map = advertised_slots(connection, reply);
  if (!map) return;
  unsigned failed = 0;
  for (const auto& [first, last, server] : map->ranges) {
    failed += map->servers[server].up ? 0 : last - first + 1;
  }
  const auto serving = std::ranges::count_if(ranges_by_server(*map),
                                             [](const auto& ranges) { return !ranges.empty(); });
  reply.text(
      fmt::format("cluster_state:ok\r\ncluster_slots_assigned:{0}\r\ncluster_slots_ok:{1}\r\n"
                  "cluster_slots_pfail:0\r\ncluster_slots_fail:{2}\r\ncluster_known_nodes:{3}\r\n"
                  "cluster_size:{4}\r\ncluster_current_epoch:{5}\r\ncluster_my_epoch:{5}\r\n",
                  kSlots, kSlots - failed, failed, map->servers.size(), serving, map->epoch));
}

void cluster_slots(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  const auto map = advertised_slots(connection, reply);
  if (!map) return;
  reply.array(map->ranges.size());
  for (const auto& [first, last, index] : map->ranges) {
    const SlotMap::Server& server = map->servers[index];
    reply.array(3);
    reply.integer(first);
    reply.integer(last);
    reply.array(4);
    reply.bulk(server.host);
    reply.integer(server.port);
    reply.bulk(redis_id(server.id));
    reply.map(0);
  }
}

void cluster_shards(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  const auto map = advertised_slots(connection, reply);
  if (!map) return;
  const auto ranges = ranges_by_server(*map);
  reply.array(ranges.size());
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    reply.map(2);
    reply.bulk("slots");
    reply.array(2 * ranges[i].size());
    for (const auto& range : ranges[i]) {
      reply.integer(range.first);
      reply.integer(range.last);
    }
    reply.bulk("nodes");
    reply.array(1);
    describe_shard_node(map->servers[i], reply);
  }
}

void cluster_nodes(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  const auto map = advertised_slots(connection, reply);
  if (!map) return;
  const auto ranges = ranges_by_server(*map);
  std::string text;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const auto& [id, host, port, up] = map->servers[i];
    // There is no cluster bus, so its port is 0.
    text += fmt::format("{} {}:{}@0 {}master{} - 0 0 {} {}connected", redis_id(id), host, port,
                        id == map->self ? "myself," : "", up ? "" : ",fail", map->epoch,
                        up ? "" : "dis");
    for (const auto& [first, last, server] : ranges[i]) {
      text += first == last ? fmt::format(" {}", first) : fmt::format(" {}-{}", first, last);
    }
    text += '\n';
  }
  reply.text(text);
}

void read_anywhere(ConnectionState& /*connection*/, const Request& /*args*/, Reply& reply) {
  reply.ok();
}

// Nothing tells when the replicas beyond a majority have a write, so there is nothing to wait for.
void wait_for_replicas(ConnectionState& connection, const Request& args, Reply& reply) {
  if (!parse_integer(args[1])) return reply.error(kNotAnInteger);
  const auto timeout = parse_integer(args[2]);
  if (!timeout) return reply.error("ERR timeout is not an integer or out of range");
  if (*timeout < 0) return reply.error("ERR timeout is negative");
  const auto map = slots_of(connection.host.backend);
  reply.integer(map ? static_cast<std::int64_t>(map->least_copies) - 1 : 0);
}

void cluster_time(ConnectionState& connection, const Request& /*args*/, Reply& reply) {
  const WholeNode* node = connection.host.backend.whole_node();
  const auto now = node != nullptr ? node->cluster_time() : std::nullopt;
  if (!now) return reply.error("TRYAGAIN this node does not know the cluster's time yet");
  reply.array(2);
  reply.bulk(std::to_string(now->time_since_epoch() / 1s));
  reply.bulk(std::to_string((now->time_since_epoch() % 1s).count()));
}

}  // namespace gyre::commands
