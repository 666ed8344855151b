#include "tests/cluster/handoff_stage.hpp"

#include "tests/catch.hpp"
#include "tests/simulator/convergence.hpp"

namespace gyre {

std::string letters(Random& random, std::size_t size) {
  std::string text;
  while (text.size() < size) text += static_cast<char>('a' + random.below(26));
  return text;
}

void fill(SimCluster& cluster, int keys, std::size_t value_bytes, const std::string& db) {
  std::vector<Words> pipeline{{"SELECT", db}};
  const std::string values = letters(cluster.scheduler().random(), value_bytes + keys);
  for (int i = 0; i < keys; ++i) {
    pipeline.push_back({"SET", "k" + std::to_string(i), values.substr(i, value_bytes)});
  }
  for (const auto& reply : cluster.run_all(0, pipeline)) REQUIRE(reply.text == "OK");
  cluster.run_all(0, {{"SELECT", "0"}});
  cluster.run_for(5s);
}

void set_limit(SimCluster& cluster, const std::string& mib_per_s) {
  REQUIRE(cluster.admin(0, "setstreamthroughput " + mib_per_s).is_object());
}

double bytes_of(SimCluster& cluster, int node, const char* figure) {
  return cluster.admin(node, "netstats").at(figure);
}

nlohmann::json handoff_of(SimCluster& cluster, int node) {
  return cluster.admin(node, "netstats")["handoff"];
}

void await_records(SimCluster& cluster, int node, std::size_t count) {
  REQUIRE(eventually(cluster, 60s, [&] { return stored_records(cluster[node]) >= count; }));
}

void finish_join(SimCluster& cluster, int members) {
  cluster.settle(members);
  await_convergence(cluster, {});
}

}  // namespace gyre
