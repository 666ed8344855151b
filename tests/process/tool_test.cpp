#include <csignal>

#include "tests/process/cluster.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/workload.hpp"

namespace gyre {
namespace {

constexpr auto kReady = "-node cluster is ready";

class DevDirectory {
 public:
  Words command(const Words& more = {}) const {
    Words words{"dev", "--data-dir", scratch_ / "data", "--port", std::to_string(port_)};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Address node(unsigned number) const {
    return {"127.0.0.1", static_cast<std::uint16_t>(port_ + number - 1)};
  }

  std::string data_dir(const std::string& name) const { return scratch_ / ("data/" + name); }

  bool all_ports_free() const {
    for (unsigned i = 0; i < kPorts; ++i) {
      if (!Listener(port_ + i).listening()) return false;
    }
    return true;
  }

 private:
  static constexpr unsigned kPorts = 6;
  ScratchDirectory scratch_;
  std::uint16_t port_ = free_ports(kPorts);
};

void stop(Program& dev, int signal) {
  dev.process().signal(signal);
  REQUIRE(dev.await_exit() == 0);
}

pid_t announced_pid(const Program& dev, const std::string& name) {
  const std::string text = dev.out();
  return std::stoi(text.substr(text.find("pid ", text.find("Started " + name)) + 4));
}

TEST_CASE("every command describes a running cluster") {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  const std::string first = cluster[0].address.text();
  const ScopedVariable variable("GYRE_NODE", first);
  const std::string id = cluster[0].ask({"info"}).at("id");

  REQUIRE(gyre_text({"put", "fruit", "plum"}) == "OK\n");
  REQUIRE(gyre_text({"put", "fruit", "fig", "--keyspace", "2"}) == "OK\n");
  REQUIRE(gyre_text({"get", "fruit", "--keyspace", "default"}) == "plum");
  REQUIRE(gyre_text({"get", "fruit", "--keyspace", "2"}) == "fig");
  await("both keys to be counted", [&] { return cluster[0].ask({"tablestats"})["keys"] == 2; });
  REQUIRE_THAT(gyre_text({"tablestats", "--keyspace", "2"}), mentions("Number of keys: 1\n"));
  REQUIRE(gyre_text({"del", "fruit"}) == "1\n");
  REQUIRE_THROWS_WITH(gyre_text({"get", "fruit"}), mentions("not found"));

  REQUIRE_THAT(gyre_text({"status"}),
               Catch::Matchers::StartsWith("Datacenter: dc1\n===============\nStatus=Up/Down\n") &&
                   mentions("UN  " + first) && mentions("100.0%") && mentions(id + "  r1    1\n"));
  REQUIRE_THAT(gyre_text({"ring"}), mentions(first + "  r1    Up      Normal"));
  REQUIRE_THAT(gyre_text({"info"}), mentions(id) && mentions("State            : Normal"));
  REQUIRE_THAT(gyre_text({"info"}), mentions("Disk             : ok\nDamaged Spans    : 0\n"));
  REQUIRE_THAT(gyre_text({"repair"}), mentions("Repair done: "));
  REQUIRE_THROWS_WITH(gyre_text({"repair", "--keyspace", "nowhere"}), mentions("nowhere"));
  REQUIRE(gyre_text({"repair", "--accept-loss", "--yes"}) == "Damaged spans given up: 0\n");
  REQUIRE_THAT(gyre_text({"netstats"}), mentions("Dropped hints     : 0\n"));
  REQUIRE_THAT(gyre_text({"compact"}), mentions("Compacted from "));
  REQUIRE_THAT(gyre_text({"describecluster"}),
               mentions("Live: 3") && mentions("dc1 #Nodes: 3 #Racks: 3") &&
                   mentions("default -> db 0, strict, replicas {dc1=3}"));
  REQUIRE_THROWS_WITH(gyre_text({"status", "--keyspace", "nowhere"}), mentions("nowhere"));
  for (const auto& node : cluster.nodes()) {
    REQUIRE_THAT(gyre_text({"gossipinfo"}), mentions('/' + node.address.text() + '\n'));
    REQUIRE_THAT(gyre_text({"getendpoints", "fruit"}), mentions(node.address.text() + '\n'));
  }
}

TEST_CASE("gyre dev keeps its data while the cluster is resumed, grown and shrunk") {
  const DevDirectory directory;
  const ScopedVariable meant_for_another_node("GYRE_SECRETS", "/nowhere");

  Program fresh(directory.command());
  fresh.await_log(std::string("3") + kReady);
  REQUIRE_THAT(fresh.out(), mentions("node3 | ") && mentions("redis-cli -p"));
  REQUIRE(TestClient(directory.node(1)).call({"SET", "k", "kept"}) == "OK");
  stop(fresh, SIGINT);
  REQUIRE(directory.all_ports_free());

  Program fewer(directory.command({"--nodes", "1"}));
  fewer.await_log(std::string("3") + kReady);
  REQUIRE_THAT(fewer.out(), mentions("all of them start"));
  stop(fewer, SIGTERM);

  Program grown(directory.command({"--nodes", "4"}));
  grown.await_log(std::string("4") + kReady);
  gyre_text({"decommission", "--yes", "--node", directory.node(1).text()});
  grown.await_log("node1 has left the cluster. The others go on.");
  stop(grown, SIGTERM);

  Program shrunk(directory.command());
  shrunk.await_log(std::string("3") + kReady);
  REQUIRE_THAT(shrunk.out(), mentions("node1 has left the cluster, and stays out"));
  REQUIRE(TestClient(directory.node(4)).call({"GET", "k"}) == "kept");
  stop(shrunk, SIGTERM);
}

TEST_CASE("gyre dev goes on with nodes that were reweighted, removed or replaced") {
  const DevDirectory directory;
  const auto node = [&](unsigned number) { return TestNode{.address = directory.node(number)}; };
  const TestNode stayer = node(2);
  Program dev(directory.command({"--nodes", "5"}));
  dev.await_log(kReady);
  stayer.run({"reweight", "2", "--yes"});
  const std::string removed = node(1).id();
  const std::string replaced = node(4).id();
  for (const auto* name : {"node1", "node4"}) REQUIRE(kill(announced_pid(dev, name), SIGKILL) == 0);
  for (const unsigned number : {1, 4}) stayer.await_down(node(number));
  // Its number would put it in r3, but it inherits r1.
  TestNode heir{directory.data_dir("node6"),
                directory.node(6),
                {"--seeds", stayer.address.text(), "--replace", replaced}};
  heir.start();
  heir.run({"status", "--wait"});
  stayer.run({"removenode", removed, "--yes"});
  heir.run({"drain"});
  stop(dev, SIGTERM);

  Program resumed(directory.command());
  resumed.await_log(std::string("4") + kReady);
  REQUIRE_THAT(resumed.out(),
               mentions("node1 was removed from the cluster. The others go on.") &&
                   mentions("node4 was removed from the cluster. The others go on."));
  REQUIRE(stayer.view_of(stayer).at("weight") == 2);
  REQUIRE(stayer.view_of(heir).at("rack") == "r1");
  stop(resumed, SIGTERM);
}

TEST_CASE("gyre dev outlives the abort of its growth") {
  const DevDirectory directory;
  const TestNode first{.address = directory.node(1)};
  Program dev(directory.command());
  dev.await_log(kReady);
  write_keys(first.address, 10'000);
  first.run({"setstreamthroughput", "0.01"});
  stop(dev, SIGTERM);

  Program grown(directory.command({"--nodes", "4"}));
  await("the join to run", [&] { return first.ask({"status"})["change"]["running"] == true; });
  first.run({"abort", "--yes"});
  grown.await_log(std::string("3") + kReady);
  REQUIRE_THAT(grown.out(), mentions("node4 has left the cluster. The others go on."));
  stop(grown, SIGTERM);
}

TEST_CASE("gyre dev passes the tombstone grace on") {
  const DevDirectory directory;
  Program dev(directory.command({"--nodes", "1", "--tombstone-grace", "1s"}));
  dev.await_log(kReady);
  const std::string arguments =
      read_file("/proc/" + std::to_string(announced_pid(dev, "node1")) + "/cmdline");
  REQUIRE_THAT(arguments, mentions("--tombstone-grace=1s"));
  stop(dev, SIGTERM);
}

TEST_CASE("gyre dev outlives a killed node, and no node outlives it") {
  const DevDirectory directory;
  Program dev(directory.command());
  dev.await_log(kReady);
  REQUIRE(kill(announced_pid(dev, "node2"), SIGKILL) == 0);
  dev.await_log("node2 was killed by signal 9");
  REQUIRE(TestClient(directory.node(3)).call({"SET", "k", "v"}) == "OK");

  REQUIRE_THROWS_WITH(gyre_text(directory.command()), mentions("in use") && mentions("--port"));

  dev.process().signal(SIGKILL);
  await("the nodes to end", [&] { return directory.all_ports_free(); });
}

TEST_CASE("gyre dev stops everything when a node cannot start, and passes its message on") {
  const DevDirectory directory;
  const Listener squatter(directory.node(2).peer_port());
  Program dev(directory.command());
  REQUIRE(dev.await_exit() == 1);
  REQUIRE_THAT(dev.err(), mentions("node2 could not start") &&
                              mentions(std::to_string(directory.node(2).peer_port())));
  REQUIRE(directory.all_ports_free());
}

}  // namespace
}  // namespace gyre
