#include <nlohmann/json.hpp>

#include "tests/cli/scripted_node.hpp"
#include "tests/process/mentions.hpp"

namespace gyre {
namespace {

using Catch::Matchers::EndsWith;
using Json = nlohmann::json;

constexpr auto kId = "3da4e8b2-1090-47fc-8bca-e635e6129ca6";

Json planned_node(const std::string& id, const std::string& address, const std::string& role,
                  double before, double after, bool up = true) {
  return {{"id", id},
          {"address", address},
          {"rack", "r1"},
          {"up", up},
          {"role", role},
          {"weight_before", 1.0},
          {"weight_after", role == "reweighted" ? 2.0 : 1.0},
          {"owns_before", before},
          {"owns_after", after}};
}

// For a change to the node "subject", beside which runs "other".
Json plan_for(const std::string& verb, const std::string& role, const std::string& other = "") {
  return {{"change", verb},
          {"id", "subject"},
          {"address", "old:1"},
          {"epoch", 5},
          {"replicas_wanted", 3},
          {"replicas_before", 3},
          {"replicas_after", 3},
          {"nodes",
           {planned_node("subject", "old:1", role, 0.5, 0, false),
            planned_node("other", other, "stays", 0.5, 1)}},
          {"moves", {{{"from", "old:1"}, {"to", other}, {"fraction", 0.5}, {"bytes", 3 << 20}}}},
          {"bytes", 3 << 20},
          {"estimated_seconds", 200},
          {"under_replicated", {{"now", 0.5}, {"after", 0}}},
          {"without_majority", 0},
          {"without_copy", 0},
          {"warnings", Json::array()},
          {"refusal", nullptr},
          {"forcible", false}};
}

std::string reply(Json value, const Json& changes = Json::object()) {
  value.update(changes);
  return bulk(value.dump());
}

Json running(const Json& changes = Json::object()) {
  Json change{{"running", true},
              {"progress", 0.5},
              {"received_bytes", 2048},
              {"bytes_per_second", 1024},
              {"seconds_left", 2},
              {"backing_off", false},
              {"stall", ""}};
  change.update(changes);
  return {{"change", change}};
}

// With the subject in that state, or without it if that is empty.
Json status(const std::string& state, unsigned epoch = 6, double weight = 1) {
  Json nodes = Json::array();
  if (!state.empty()) {
    nodes.push_back({{"id", "subject"}, {"state", state}, {"weight", weight}, {"lost", false}});
  }
  return {{"epoch", epoch},
          {"aborted_epoch", 3},
          {"self", "taker"},
          {"change", nullptr},
          {"nodes", nodes}};
}

const Json kOther{{"self", "other"}};

TEST_CASE("a plan shows ownership, moves, time, risk, warnings and the refusal") {
  const ScriptedNode node(
      {reply(plan_for("removenode", "leaves", "new:1"), {{"without_majority", 0.0001},
                                                         {"warnings", {"rack \x1b is small"}},
                                                         {"refusal", "too few"}})});
  const ToolRun run = node.run({"removenode", kId, "--dry-run"});
  CHECK(run.status == 0);
  CHECK(run.out == R"(Remove old:1
============
Host ID: subject
Replicas of each key: 3 now, 3 after, 3 wanted
Data to move: 3.00 MiB, in about 3 min
Under-replicated: 50.0% of keys now, 0.0% after
Without a majority: under 0.1% of keys now

Address  Rack  Status  Change  Weight  Owns before  Owns after
new:1    r1    Up      stays   1       50.0%        100.0%
old:1    r1    Down    leaves  1       50.0%        0.0%

From   To     Share of the ring  Size
old:1  new:1  50.0%              3.00 MiB

Warning: rack \x1b is small

It would be refused: too few
Nothing changed.
)");
  CHECK(node.requests() == Words{std::string("GYRE.ADMIN|removenode|plan|") + kId});
}

TEST_CASE("a plan with hundreds of nodes shows those that matter most, and sums up the rest") {
  Json plan = plan_for("reweight", "reweighted", "new:1");
  for (int i = 0; i < 300; ++i) {
    const std::string address = fmt::format("n{}:1", i);
    plan["nodes"].push_back(planned_node(address, address, "stays", 0.01, 0.01));
    plan["moves"].push_back(
        {{"from", address}, {"to", "new:1"}, {"fraction", i * 1e-5}, {"bytes", 1024}});
  }
  const ScriptedNode node(Words(2, reply(plan)));
  const std::string text = node.run({"reweight", "2", "--dry-run"}).out;
  CHECK(std::ranges::count(text, '\n') < 60);
  CHECK_THAT(text, mentions("reweighted  1 -> 2") && mentions("and 282 more nodes") &&
                       mentions("n299:1  new:1") && mentions("281 smaller moves, of 281.00 KiB"));
  plan["outcome"] = "planned";
  CHECK(Json::parse(node.run({"reweight", "2", "--dry-run", "--json"}).out) == plan);
}

TEST_CASE("no ring change starts without consent") {
  const Words command = GENERATE(Words{"decommission"}, Words{"removenode", kId},
                                 Words{"reweight", "2"}, Words{"abort"}, Words{"recover"});
  const ScriptedNode node(Words(2, reply(plan_for(command.front(), "leaves"))));
  CHECK(node.run(command).status == 2);
  CHECK_THAT(failure(node.run(command, "n\n", true)), mentions("cancelled"));
  CHECK_THAT(failure(node.run(command, "", true)), mentions("cancelled"));
  REQUIRE(node.requests().size() == 2);
  for (const auto& request : node.requests()) CHECK_THAT(request, mentions("|plan"));
}

TEST_CASE("--force overrides just the refusals that allow it") {
  const Json plan = plan_for("decommission", "leaves");
  const auto soft = reply(plan, {{"refusal", "too few"}, {"forcible", true}});
  const ScriptedNode node({reply(plan, {{"refusal", "no majority"}}), soft, soft, soft});
  CHECK_THAT(failure(node.run({"decommission", "--yes", "--force"})), mentions("no majority"));
  CHECK_THAT(failure(node.run({"decommission", "--yes"})), mentions("too few"));
  const ToolRun run = node.run({"decommission", "--yes", "--force", "--no-wait", "--json"});
  CHECK(Json::parse(run.out).at("outcome") == "started");
  Words expected(3, "GYRE.ADMIN|decommission|plan");
  expected.emplace_back("GYRE.ADMIN|decommission|force");
  CHECK(node.requests() == expected);
}

TEST_CASE("bad values for a ring change never reach the node") {
  const ScriptedNode node({});
  for (const Words& command : std::vector<Words>{{"removenode", "10.0.0.1:7379", "--yes"},
                                                 {"reweight", "0", "--yes"},
                                                 {"reweight", "nan", "--yes"},
                                                 {"abort", "--force", "--yes"},
                                                 {"setstreamthroughput", "-1"},
                                                 {"setstreamthroughput", "inf"},
                                                 {"setstreamthroughput", "5MiB"}}) {
    CAPTURE(command);
    CHECK(node.run(command).status == 2);
  }
  CHECK(node.requests().empty());
}

TEST_CASE("progress is a bar on a terminal, else a few lines; a stall's cause is said once") {
  const auto plan = reply(plan_for("decommission", "leaves"));
  const auto stalled = reply(status("leaving"), running({{"stall", "b has a full disk"}}));
  const ScriptedNode node({plan, plan, reply(status("leaving")),
                           reply(status("leaving"), running({{"backing_off", true}})), stalled,
                           stalled, reply(status(""))});
  const bool terminal = GENERATE(false, true);
  const ToolRun run = node.run({"decommission", "--yes"}, "", terminal);
  CHECK_THAT(run.out, mentions("old:1 has left the cluster"));
  const auto drawn = [](const std::string& text) { return "\r\x1b[K\x1b[?7l" + text + "\x1b[?7h"; };
  const std::string bar = "[##########..........] ";
  const std::string half = "50.0%, 2.00 KiB, 1.00 KiB/s, ";
  const std::string moving = half + "2 s left, yielding to clients";
  const std::string waiting = "Waiting for the change to start";
  const std::string cause = "Stalled: b has a full disk\n";
  CHECK(run.err == (terminal ? drawn(waiting) + drawn(bar + moving) + "\r\x1b[K" + cause +
                                   drawn(bar + half + "stalled") + "\r\x1b[K"
                             : waiting + "\nRing change: " + moving + '\n' + cause));
}

TEST_CASE("once the node is gone, another is asked, and believed only if it is not behind") {
  const ScriptedNode other({reply(status("", 4), kOther),
                            reply(status("", 9), {{"self", "stranger"}}),
                            reply(status("normal"), kOther), reply(status("", 7), kOther)});
  const auto plan = reply(plan_for("decommission", "leaves", other.address()));
  const ScriptedNode leaver({plan, plan, reply(status("leaving"), running())});
  CHECK(Json::parse(leaver.run({"decommission", "--yes", "--json"}).out).at("outcome") == "done");
  CHECK(other.requests().size() == 4);
}

TEST_CASE("a change that nobody reports on, or whose start got no answer, is left in doubt") {
  const auto plan = reply(plan_for("decommission", "leaves"));
  CHECK_THAT(failure(ScriptedNode({plan, plan}).run({"decommission", "--yes", "--timeout", "1"})),
             mentions("may yet go on") && mentions("lost the connection"));
  CHECK_THAT(failure(ScriptedNode({plan}).run({"decommission", "--yes"})),
             mentions("may or may not have started"));
}

TEST_CASE("a change that is aborted or withdrawn fails") {
  const auto plan = reply(plan_for("reweight", "reweighted"));
  const auto after = [&](const std::string& last) {
    return ScriptedNode({plan, plan, reply(status("moving")), last})
        .run({"reweight", "2", "--yes"});
  };
  CHECK_THAT(after(reply(status("normal", 7, 2))).out, EndsWith("old:1 now has the weight 2.\n"));
  CHECK_THAT(failure(after(reply(status("normal", 7), {{"aborted_epoch", 7}}))),
             mentions("`gyre abort`"));
  CHECK_THAT(failure(after(reply(status("normal")))), mentions("withdrawn"));
  CHECK_THAT(failure(after(reply(status("", 7)))), mentions("left the cluster"));
}

TEST_CASE("removenode takes several nodes, and waits for the last") {
  constexpr auto kSecond = "c755e4ce-ea18-4366-a5bd-3ff8a38ad7cc";
  const auto plan = reply(plan_for("removenode", "leaves"));
  Json one_left = status("leaving");
  one_left["nodes"][0]["id"] = kSecond;
  const ScriptedNode node({plan, plan, reply(one_left), reply(status(""))});
  CHECK_THAT(node.run({"removenode", kId, kSecond, "--yes"}).out,
             Catch::Matchers::StartsWith("Remove\n") && mentions("Removed."));
  REQUIRE(node.requests().size() == 4);
  CHECK(node.requests()[1] == fmt::format("GYRE.ADMIN|removenode|start|{}|{}", kId, kSecond));
}

TEST_CASE("abort is done once the ring says so, and fails if the change finished first") {
  const auto plan = reply(plan_for("abort", "stays"));
  const auto after = [&](const std::string& last) {
    return ScriptedNode({plan, plan, reply(status("leaving", 5), running()), last})
        .run({"abort", "--yes"});
  };
  CHECK_THAT(after(reply(status("normal"), {{"aborted_epoch", 6}})).out, mentions("Aborted"));
  CHECK_THAT(failure(after(reply(status("")))), mentions("too late"));
}

TEST_CASE("recover says what may be lost before it asks, and names the nodes that were shown") {
  const auto plan =
      reply(plan_for("recover", "leaves"), {{"id", ""}, {"address", ""}, {"without_majority", 1}});
  const ScriptedNode node({plan, plan, reply(status("leaving")), reply(status(""))});
  const ToolRun run = node.run({"recover", "--json"}, "yes\n", true);
  CHECK(Json::parse(run.out).at("outcome") == "done");
  CHECK_THAT(run.err.substr(0, run.err.find("[y/N]")), mentions("Without a majority: 100.0%") &&
                                                           mentions("Acknowledged writes") &&
                                                           mentions("LOST"));
  CHECK(node.requests().at(1) == "GYRE.ADMIN|recover|start|subject");
}

TEST_CASE("a node's dry run asks the first seed that answers, and starts nothing") {
  const auto info = bulk(R"({"cluster_name": "gyre"})");
  const auto plan = reply(plan_for("join", "joins"));
  const ScriptedNode seed({info, plan, info, plan, info, info, "-ERR that node is up\r\n"});
  const auto preview = [&](Words words) {
    words.insert(words.begin(), {"node", "--dry-run", "--listen=new:1", "--host-name=h",
                                 "--seeds=" + free_address().text() + ',' + seed.address()});
    return run_tool(words);
  };
  const ToolRun run = preview({"--data-dir=d", "--rack=r2", "--weight=1.5"});
  CHECK_THAT(run.out, mentions("Join old:1") && mentions("Nothing changed"));
  CHECK(run.node.data_dir.empty());
  CHECK(seed.requests().back() == "GYRE.ADMIN|join|plan|new:1||r2|h|1.5");
  CHECK(Json::parse(preview({"--json", "--replace", kId}).out).at("outcome") == "planned");
  CHECK(seed.requests().back() == std::string("GYRE.ADMIN|join|plan|new:1|||h||") + kId);
  CHECK_THAT(failure(preview({"--cluster-name=harbour"})), mentions("'gyre', not 'harbour'"));
  CHECK_THAT(failure(preview({"--replace", kId})), mentions("that node is up"));

  CHECK_THAT(failure(run_tool({"node", "--dry-run", "--seeds", free_address().text()})),
             mentions("any seed"));
  CHECK(run_tool({"node", "--dry-run"}).status == 2);
  CHECK(run_tool({"node", "--data-dir=d", "--json"}).status == 2);
}

TEST_CASE("status --wait waits for the node's ring, and then for that to settle") {
  const auto busy = reply(status(""), {{"settled", false}});
  const ScriptedNode node({bulk(R"({"state": "discovering"})"), bulk(R"({"state": "joining"})"),
                           busy, busy, reply(status("", 7), {{"settled", true}})});
  const ToolRun run = node.run({"status", "--wait", "--json"});
  CHECK(Json::parse(run.out).at("epoch") == 7);
  CHECK(run.err == "Waiting for the change to start\n");
}

TEST_CASE("the stream limit is set and read") {
  const ScriptedNode node({bulk(R"({"mib_per_s": 0.5})"), bulk(R"({"mib_per_s": 0.0})")});
  CHECK(node.run({"setstreamthroughput", "0.5"}).out == "Stream limit: 0.5 MiB/s\n");
  CHECK(node.run({"getstreamthroughput"}).out == "Stream limit: none\n");
  CHECK(node.requests() ==
        Words{"GYRE.ADMIN|setstreamthroughput|0.5", "GYRE.ADMIN|setstreamthroughput"});
}

}  // namespace
}  // namespace gyre
