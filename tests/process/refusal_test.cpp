#include <zmq.hpp>

#include "node/config/secrets.hpp"
#include "node/resp/request.hpp"
#include "ring/support/random.hpp"
#include "tests/noise.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/mentions.hpp"

namespace gyre {
namespace {

using Catch::Matchers::StartsWith;

void require_all_serve(TestCluster& cluster) {
  for (auto& node : cluster.nodes()) {
    REQUIRE(TestClient(node.address).call({"SET", "still", "here"}) == "OK");
  }
  cluster.await_settled();
}

// Starts a node that must refuse to, and returns what it said.
std::string refusal_of(TestNode& node) {
  node.start();
  REQUIRE(node.program().await_exit() == 1);
  return node.program().err();
}

TEST_CASE("malformed or oversize input on the client port is refused, and the node serves on") {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  const unsigned port = cluster[0].address.port;

  for (const std::string& input :
       Words{"*x\r\n", "*1\r\n:5\r\n", "*1\r\n$-7\r\n", "*1048577\r\n", "*1\r\n$99999999999\r\n",
             "*1\r\n$99999999999999999999999\r\n", "SET k \"unbalanced\r\n"}) {
    CAPTURE(input);
    REQUIRE_THAT(answer_before_close(port, input).value_or("left open"), StartsWith("-ERR"));
  }
  REQUIRE(answer_before_close(port, std::string(2 * kMiB, 'a')).has_value());

  TestClient client(cluster[0].address);
  REQUIRE(answer_before_close(port, "POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET web 1\r\n")
              .has_value());
  REQUIRE(client.call({"GET", "web"}) == kNil);
  REQUIRE_THAT(client.call({"SET", std::string(kMaxKeyBytes + 1, 'k'), "v"}),
               StartsWith("-ERR") && mentions("64 KiB"));

  TestClient operator_client(cluster[0].address);
  for (const Words& command : std::vector<Words>{{"GYRE.ADMIN"},
                                                 {"GYRE.ADMIN", "nonsense"},
                                                 {"GYRE.ADMIN", "getendpoints", "0"},
                                                 {"GYRE.ADMIN", "status", "99999999999999999999"},
                                                 {"GYRE.ADMIN", "ring", "\xff\r\n"},
                                                 {"GYRE.ADMIN", "decommission", "maybe"}}) {
    CAPTURE(command);
    REQUIRE_THAT(operator_client.call(command), StartsWith("-ERR"));
  }

  Random random(11);
  for (int i = 0; i < 50; ++i) send_and_hang_up(port, noise(random, 1 + random.below(5000)));
  send_and_hang_up(port, "*3\r\n$3\r\nSET\r\n$3\r\ncut\r\n$100\r\nshort");
  require_all_serve(cluster);
  REQUIRE(operator_client.call({"GET", "cut"}) == kNil);
}

TEST_CASE("malformed or oversize input on the peer port is dropped, and the node serves on") {
  TestCluster cluster(kThreeRacks);
  cluster.start();
  const unsigned port = cluster[0].address.peer_port();
  Random random(12);
  for (int i = 0; i < 50; ++i) send_and_hang_up(port, noise(random, 1 + random.below(5000)));
  send_and_hang_up(port, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");

  // In ZeroMQ's oldest framing: an empty identity, then a frame that announces a terabyte.
  using namespace std::string_literals;
  REQUIRE(
      answer_before_close(port, "\x01\x00\xff\x00\x00\x01\x00\x00\x00\x00\x00\x00"s).has_value());

  {
    zmq::context_t context;
    zmq::socket_t peer(context, zmq::socket_type::push);
    peer.set(zmq::sockopt::linger, 10'000);
    peer.set(zmq::sockopt::sndtimeo, 10'000);
    peer.connect("tcp://127.0.0.1:" + std::to_string(port));
    // Empty; then MessagePack that announces 4 billion items or bytes, or nests without end.
    Words frames{"", "\xdd\xff\xff\xff\xff", "\xc6\xff\xff\xff\xff", std::string(100'000, '\x91')};
    for (int i = 0; i < 300; ++i) frames.push_back(noise(random, 1 + random.below(200)));
    for (const auto& frame : frames) REQUIRE(peer.send(zmq::buffer(frame)).has_value());
  }
  require_all_serve(cluster);
}

TEST_CASE("a node whose client or peer port is taken names it, and the remedy") {
  TestCluster cluster({Words{}});
  for (const unsigned port : {cluster[0].address.port, cluster[0].address.peer_port()}) {
    const Listener squatter(port);
    REQUIRE(squatter.listening());
    REQUIRE_THAT(refusal_of(cluster[0]),
                 mentions(std::to_string(port)) && mentions("in use") && mentions("--listen"));
  }
}

TEST_CASE("a locked data directory and a changed rack are refused with the remedy") {
  TestCluster cluster({Words{"--rack", "north"}});
  cluster.start();
  TestNode& owner = cluster[0];

  TestNode& second = cluster.add({});
  second.data_dir = owner.data_dir;
  REQUIRE_THAT(refusal_of(second), mentions(owner.data_dir) && mentions("--data-dir"));
  REQUIRE(TestClient(owner.address).call({"SET", "k", "v"}) == "OK");

  owner.kill();
  owner.flags = {"--rack", "south"};
  REQUIRE_THAT(refusal_of(owner), mentions("north") && mentions("south") && mentions("--rack"));

  owner.flags.clear();
  owner.start();
  owner.await_serving();
  REQUIRE(owner.ask({"info"}).at("rack") == "north");
}

TEST_CASE(
    "a node names a seed it cannot reach, founds nothing, and goes on once the seed is there") {
  TestCluster cluster({Words{}, Words{}});
  cluster[0].start();
  cluster[0].program().await_log("--seeds");
  REQUIRE_THAT(cluster[0].program().log(), mentions(cluster[1].address.text()));
  REQUIRE(cluster[0].ask({"info"}).at("state") == "discovering");
  REQUIRE_THROWS_WITH(gyre_text({"status", "--node", cluster[0].address.text()}),
                      mentions("joined"));
  REQUIRE_THAT(TestClient(cluster[0].address).call({"SET", "k", "v"}), StartsWith("-TRYAGAIN"));
  cluster.start();
}

TEST_CASE("a node with another cluster name is told so, and stays out") {
  TestCluster cluster({Words{"--cluster-name", "orchard"}});
  cluster.start();
  TestNode& stranger = cluster.add({"--cluster-name", "harbour"});
  stranger.start();
  stranger.program().await_log("--cluster-name");
  REQUIRE_THAT(stranger.program().log(), mentions("orchard") && mentions("harbour"));
  REQUIRE(cluster[0].ask({"status"}).at("nodes").size() == 1);
}

TEST_CASE("listening beyond loopback is refused without secrets and the waiver of encryption") {
  const ScratchDirectory scratch;
  // Were the refusal missing, the port being taken would still keep the node off the network.
  const std::uint16_t port = free_ports();
  const Listener clients(port);
  const Listener peers(port + kPeerPortOffset);
  TestNode node{.data_dir = scratch / "data",
                .address = {"0.0.0.0", port},
                .flags = {"--advertise", "127.0.0.1:" + std::to_string(port)}};
  REQUIRE_THAT(refusal_of(node), mentions("--secrets"));

  gyre_text({"keygen", scratch / "secrets"});
  node.flags.insert(node.flags.end(), {"--secrets", scratch / "secrets"});
  REQUIRE_THAT(refusal_of(node), mentions("--plaintext-clients"));
}

TEST_CASE("with secrets, clients need the password and peers the key") {
  const ScratchDirectory scratch;
  gyre_text({"keygen", scratch / "right"});
  gyre_text({"keygen", scratch / "wrong"});
  const std::string password = load_password(scratch / "right");
  const Words secured{"--secrets", scratch / "right"};
  TestCluster cluster({secured, secured, secured});
  {
    const ScopedVariable variable("GYRE_PASSWORD", password);
    cluster.start();
  }
  const std::string address = cluster[1].address.text();

  TestClient client(cluster[0].address);
  REQUIRE_THAT(client.call({"SET", "k", "v"}), StartsWith("-NOAUTH"));
  REQUIRE_THAT(client.call({"GYRE.ADMIN", "info"}), StartsWith("-NOAUTH"));
  REQUIRE_THAT(client.call({"AUTH", "guess"}), StartsWith("-WRONGPASS"));
  REQUIRE(client.call({"AUTH", password}) == "OK");
  REQUIRE(client.call({"SET", "k", "v"}) == "OK");

  REQUIRE(gyre_text({"get", "k", "--node", address, "--secrets", scratch / "right"}) == "v");
  REQUIRE_THROWS_WITH(gyre_text({"get", "k", "--node", address}), mentions("GYRE_PASSWORD"));
  REQUIRE_THROWS_WITH(gyre_text({"get", "k", "--node", address, "--secrets", scratch / "wrong"}),
                      mentions("refused the password"));

  TestNode& wrong_key = cluster.add({"--secrets", scratch / "wrong"});
  TestNode& no_key = cluster.add({});
  wrong_key.start();
  no_key.start();
  wrong_key.program().await_log("--secrets");
  no_key.program().await_log("--secrets");
  REQUIRE(cluster[0].ask({"status", "--secrets", scratch / "right"}).at("nodes").size() == 3);
}

}  // namespace
}  // namespace gyre
