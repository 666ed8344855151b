#include <nlohmann/json.hpp>

#include "node/resp/request.hpp"
#include "tests/cli/scripted_node.hpp"
#include "tests/process/mentions.hpp"

namespace gyre {
namespace {

using namespace std::string_literals;
using Json = nlohmann::json;

constexpr auto kStatus = R"({"epoch": 7, "settled": false, "self": "b",
  "stream_limit_mib_per_s": 2.5, "warnings": ["rack r2 is too small"],
  "change": {"running": true, "progress": 0.25, "received_bytes": 2048, "bytes_per_second": 0,
             "seconds_left": null, "backing_off": false, "stall": "a does not answer"},
  "replicas": {"wanted": 3, "actual": 2}, "nodes": [
  {"id": "a", "address": "10.0.0.10:7379", "dc": "dc1", "rack": "r2", "weight": 1.5, "up": false,
   "state": "normal", "owns": 1.0, "load_bytes": 12, "tokens": 3, "progress": 1,
   "mending": true, "unmendable": false, "disk_full": true, "next_weight": null, "lost": false},
  {"id": "c", "address": "", "dc": "dc2", "rack": "\u001b[2J", "weight": 1.0, "up": true,
   "state": "joining", "owns": 0, "load_bytes": 0, "tokens": 0, "progress": 0.25,
   "mending": false, "unmendable": false, "disk_full": false, "next_weight": null, "lost": false},
  {"id": "b", "address": "10.0.0.9:7379", "dc": "dc1", "rack": "r1", "weight": 1.0, "up": true,
   "state": "moving", "owns": 0.75, "load_bytes": 43201331, "tokens": 17, "progress": 1,
   "mending": true, "unmendable": false, "disk_full": true, "next_weight": 2.0, "lost": false}]})";

TEST_CASE("status prints a table per datacenter, and what needs attention") {
  const ScriptedNode node({bulk(kStatus), bulk(kStatus)});
  CHECK(node.run({"status"}).out == R"(Datacenter: dc1
===============
Status=Up/Down
|/ State=Normal/Leaving/Joining/Moving
--  Address         Load       Tokens  Owns (effective)  Host ID  Rack  Weight
UM  10.0.0.9:7379   41.20 MiB  17      75.0%             b        r1    1 -> 2
DN  10.0.0.10:7379  12 bytes   3       100.0%            a        r2    1.5

Datacenter: dc2
===============
Status=Up/Down
|/ State=Normal/Leaving/Joining/Moving
--  Address  Load     Tokens  Owns (effective)  Host ID  Rack     Weight
UJ  ?        0 bytes  0       0.0%              c        \x1b[2J  1

Half of the members or more are down, so the ring cannot change. Start them or, if they are gone for good, see `gyre recover --dry-run`.
? is joining: 25.0% done.
10.0.0.9:7379 is mending damaged data from the other replicas.
10.0.0.9:7379 has a full disk. Free some space there, or delete keys.
10.0.0.9:7379 is moving.
Ring change: 25.0%, 2.00 KiB, 0 bytes/s, stalled. Stream limit: 2.5 MiB/s.
Stalled: a does not answer
Warning: rack r2 is too small
Note: each key has only 2 of the 3 replicas wanted. Add nodes.
)");
  CHECK(Json::parse(node.run({"status", "--json", "--keyspace", "carts"}).out) ==
        Json::parse(kStatus));
  CHECK(node.requests() == Words{"GYRE.ADMIN|status|0", "GYRE.ADMIN|status|carts"});
}

TEST_CASE("status names the remedies for a dead node while most members are up") {
  Json status = Json::parse(kStatus);
  status["nodes"][1]["state"] = "normal";
  CHECK_THAT(ScriptedNode({bulk(status.dump())}).run({"status"}).out,
             mentions("10.0.0.10:7379 is down.") && mentions("`--replace a`") &&
                 mentions("`gyre removenode a`") && !mentions("recover"));
}

TEST_CASE("netstats shows the change, this node's part in it, and why that stalls") {
  Json stats = Json::parse(kStatus);
  for (const auto* count : {"received_bytes", "sent_bytes", "hint_bytes", "hinted_records",
                            "dropped_hints", "repaired_records", "purged_tombstones",
                            "expired_keys", "scanned_bytes", "damaged_spans"}) {
    stats[count] = 0;
  }
  stats["handoff"] = stats["change"];
  stats["change"].update({{"stall", ""}, {"seconds_left", 9000}});
  CHECK_THAT(
      ScriptedNode({bulk(stats.dump())}).run({"netstats"}).out,
      Catch::Matchers::StartsWith("Ring change       : 25.0%, 2.00 KiB, 0 bytes/s, 2.5 h left\n"
                                  "This node's part  : 25.0%, 2.00 KiB, 0 bytes/s, stalled\n"
                                  "Stream limit      : 2.5 MiB/s\n") &&
          Catch::Matchers::EndsWith("Stalled: a does not answer\n"));
}

TEST_CASE("getendpoints marks the nodes about to gain the key") {
  const ScriptedNode node(
      {bulk(R"({"token": "16", "replicas": ["a:1", "b:1"], "pending": ["c:1"]})")});
  CHECK(node.run({"getendpoints", "k"}).out == "a:1\nb:1\nc:1 (pending)\n");
}

TEST_CASE("put and get carry any bytes, and keep them from steering a terminal") {
  const std::string value = "a\0\xff\x1b[0m\xc2\x9b\r\n"s;
  const ScriptedNode node({kOk, bulk(value), bulk(value), bulk("\xff"), bulk("é"), bulk("")});
  CHECK(node.run({"put", "k", "-"}, value).out == "OK\n");
  CHECK(node.requests() == Words{"SET|k|" + value});
  CHECK(node.run({"get", "k"}).out == value);
  CHECK(node.run({"get", "k"}, "", true).out == "a\\x00\xff\\x1b[0m\\xc2\\x9b\\x0d\n");
  CHECK(Json::parse(node.run({"get", "k", "--json"}).out) == Json{{"value_base64", "/w=="}});
  CHECK(Json::parse(node.run({"get", "k", "--json"}).out) == Json{{"value", "é"}});
  CHECK(node.run({"get", "k"}).status == 0);
  CHECK_THAT(failure(node.run({"put", "k", "-"}, std::string(kMaxValueBytes + 1, 'v'))),
             mentions("64 MiB"));
}

TEST_CASE("keys and values reach the node as typed") {
  const ScriptedNode node(Words(5, kOk));
  node.run({"put", "status", "get"});
  node.run({"put", "[a,b]", "{}"});
  node.run({"put", "", ""});
  node.run({"put", "n", "-5"});
  node.run({"put", "--", "--json", "-x"});
  CHECK(node.requests() ==
        Words{"SET|status|get", "SET|[a,b]|{}", "SET||", "SET|n|-5", "SET|--json|-x"});
}

TEST_CASE("--node beats GYRE_NODE") {
  const ScriptedNode named({bulk("flag")});
  const ScriptedNode usual({bulk("variable")});
  const ScopedVariable variable("GYRE_NODE", usual.address());
  CHECK(named.run({"get", "k"}).out == "flag");
  CHECK(run_tool({"get", "k"}).out == "variable");
}

TEST_CASE("a missing key fails get but not del") {
  const ScriptedNode node({"$-1\r\n", ":0\r\n"});
  CHECK_THAT(failure(node.run({"get", "k"})), mentions("not found"));
  const ToolRun deletion = node.run({"del", "k"});
  CHECK(deletion.status == 0);
  CHECK(deletion.out == "0\n");
}

TEST_CASE("the password is sent first, and a keyspace's name becomes its number") {
  const std::string cluster = bulk(R"({"keyspaces": [{"name": "carts", "db": 20}]})");
  const ScriptedNode node({kOk, cluster, kOk, ":1\r\n", kOk, cluster});
  const ScopedVariable password("GYRE_PASSWORD", "open sesame");
  CHECK(node.run({"del", "k", "--keyspace", "carts"}).out == "1\n");
  CHECK(node.requests() ==
        Words{"AUTH|open sesame", "GYRE.ADMIN|describecluster", "SELECT|20", "DEL|k"});
  CHECK_THAT(failure(node.run({"del", "k", "--keyspace", "cats"})), mentions("one of: carts"));
}

TEST_CASE("each way a node can fail to answer has its own message") {
  CHECK_THAT(failure(run_tool({"status", "--node", free_address().text()})),
             mentions("refused") && mentions("--node"));
  const auto after = [](const std::string& reply, const Words& command) {
    return failure(ScriptedNode({reply}).run(command));
  };
  CHECK_THAT(after("", {"tablestats", "--timeout", "1"}), mentions("did not answer within 1 s"));
  CHECK_THAT(after(kHangUp, {"put", "k", "v"}), mentions("may or may not have been applied"));
  CHECK_THAT(after("HTTP/1.1 400\r\n", {"info"}), mentions("does not speak the Redis protocol"));
  CHECK_THAT(after("-ERR unknown command\r\n", {"info"}), mentions("not a Gyre node"));
  CHECK_THAT(after("-NOAUTH\r\n", {"info"}), mentions("GYRE_PASSWORD"));
  CHECK_THAT(after("-TRYAGAIN no majority\r\n", {"del", "k"}), mentions("TRYAGAIN no majority"));
  CHECK_THAT(after(bulk("{}"), {"ring"}), mentions("cannot understand"));
}

std::string repair_status(bool running, const std::string& error = "") {
  return bulk(Json{
      {"running", running},
      {"progress", running ? 0.25 : 1},
      {"compared_bytes", 2048},
      {"differing_records", 3},
      {"error",
       error}}.dump());
}

TEST_CASE("repair waits for the end, and shows progress only on a terminal") {
  const bool terminal = GENERATE(false, true);
  const ScriptedNode node({repair_status(true), repair_status(true), repair_status(false)});
  const ToolRun run = node.run({"repair", "--keyspace", "carts"}, "", terminal);
  CHECK(run.out == "Repair done: 2.00 KiB compared, differing records: 3\n");
  CHECK(run.err == (terminal ? "\r\x1b[K\x1b[?7lRepairing: 25%, 2.00 KiB compared, differing "
                               "records: 3\x1b[?7h\r\x1b[K"
                             : ""));
  CHECK(node.requests() == Words{"GYRE.ADMIN|repair|start|carts", "GYRE.ADMIN|repair|status",
                                 "GYRE.ADMIN|repair|status"});
}

TEST_CASE("repair fails with the node's error, and asks nothing more on --no-wait") {
  const ScriptedNode node(
      {repair_status(true), repair_status(false, "b is down"), repair_status(true)});
  const ToolRun run = node.run({"repair", "--json"});
  CHECK_THAT(failure(run), mentions("b is down"));
  CHECK(Json::parse(run.out).at("error") == "b is down");
  CHECK_THAT(node.run({"repair", "--no-wait"}).out, mentions("Started"));
  CHECK(node.requests().back() == "GYRE.ADMIN|repair|start");
}

TEST_CASE("repair accepts no loss without consent") {
  const ScriptedNode node(Words(2, bulk(R"({"spans": 2})")));
  CHECK(node.run({"repair", "--accept-loss"}).status == 2);
  CHECK(node.run({"repair", "--accept-loss", "--yes", "--keyspace", "1"}).status == 2);
  CHECK_THAT(failure(node.run({"repair", "--accept-loss"}, "\n", true)), mentions("cancelled"));
  CHECK(node.requests().empty());
  CHECK(node.run({"repair", "--accept-loss"}, "y\n", true).out == "Damaged spans given up: 2\n");
  CHECK(node.run({"repair", "--accept-loss", "--yes"}).status == 0);
  CHECK(node.requests() == Words(2, "GYRE.ADMIN|repair|accept-loss"));
}

TEST_CASE("compact gives the sizes before and after") {
  const ScriptedNode node({"+PONG\r\n", bulk(R"({"bytes_before": 3145728, "bytes_after": 1024})")});
  CHECK(node.run({"compact"}).out == "Compacted from 3.00 MiB to 1.00 KiB.\n");
  CHECK(node.requests().back() == "GYRE.ADMIN|compact");
}

}  // namespace
}  // namespace gyre
