#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <map>
#include <set>

#include "tests/cli/scripted_node.hpp"
#include "tests/cli/tool.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/scratch.hpp"

namespace gyre {
namespace {

using Json = nlohmann::json;

constexpr auto kFiveNodes = R"(node = [{name = "a1", rack = "a"}, {name = "a2", rack = "a"},
  {name = "b1", rack = "b", weight = 2}, {name = "c1", rack = "c"}, {name = "d1", rack = "d"}]
)";

ToolRun simulate(const std::string& file, Words flags = {}) {
  const ScratchDirectory directory;
  flags.insert(flags.begin(), {"simulate", directory.write("plan.toml", file)});
  return run_tool(flags);
}

// Without the times, which differ from run to run.
Json steps_of(const ToolRun& run) {
  INFO(run.err);
  REQUIRE(run.status == 0);
  Json steps = Json::parse(run.out).at("steps");
  for (Json& step : steps) REQUIRE(step.erase("planning_seconds") == 1);
  return steps;
}

Json simulated(const std::string& file) {
  return steps_of(simulate(file, {"--json", "--tokens", "--strategy", "ring"}));
}

std::string refusal(const ToolRun& run) {
  CHECK(run.status == 2);
  CHECK(run.out.empty());
  return run.err;
}

// The step's tokens. A name begins with its rack.
std::map<std::uint64_t, std::string> owners_in(const Json& step) {
  std::map<std::uint64_t, std::string> owners;
  for (const auto& [name, tokens] : step.at("tokens").items()) {
    for (const Json& token : tokens) owners[std::stoull(token.get<std::string>())] = name;
  }
  return owners;
}

std::set<std::string> replicas_at(std::uint64_t token,
                                  const std::map<std::uint64_t, std::string>& owners) {
  std::set<std::string> replicas;
  std::set<char> racks;
  for (auto next = owners.lower_bound(token); replicas.size() < 3; ++next) {
    if (next == owners.end()) next = owners.begin();
    if (racks.insert(next->second.front()).second) replicas.insert(next->second);
  }
  return replicas;
}

// What `status` and `ring` answer in a cluster that is at this step. Names serve as addresses.
Words answers_at(const Json& step, int ring_epoch = 4) {
  Json nodes = step.at("nodes");
  for (Json& node : nodes) {
    const std::string name = node.at("name");
    node.update({{"id", "id-" + name}, {"address", name}, {"state", "normal"}});
  }
  Json tokens = Json::array();
  for (const auto& [token, name] : owners_in(step)) {
    tokens.push_back({{"token", std::to_string(token)}, {"id", "id-" + name}, {"dc", "dc1"}});
  }
  const Json status{
      {"epoch", 4}, {"settled", true}, {"replicas", {{"wanted", 3}}}, {"nodes", nodes}};
  return {bulk(status.dump()), bulk(Json{{"epoch", ring_epoch}, {"tokens", tokens}}.dump())};
}

}  // namespace

TEST_CASE("simulate's figures agree with sampling keys on its tokens") {
  const Json steps = simulated(std::string(kFiveNodes) + R"([[step]]
join = [{name = "c2", rack = "c", host = "big"}]
leave = ["a1"]
weight = {b1 = 1.5})");
  REQUIRE(steps.size() == 2);
  CHECK(steps[0].at("movement") == 0);
  const Json& step = steps[1];
  const auto before = owners_in(steps[0]);
  const auto after = owners_in(step);
  CHECK(step.at("token_count") == after.size());

  constexpr unsigned kBits = 14;
  constexpr double kSample = 1.0 / (1U << kBits);
  std::map<std::string, double> owns;
  double moved = 0;
  double with_pair = 0;
  const Words pair = step.at("worst_pair").at("nodes");
  for (std::uint64_t key = 0; key < 1U << kBits; ++key) {
    const auto old_replicas = replicas_at(key << (64 - kBits), before);
    const auto replicas = replicas_at(key << (64 - kBits), after);
    for (const std::string& name : replicas) {
      owns[name] += kSample;
      if (!old_replicas.contains(name)) moved += kSample;
    }
    if (replicas.contains(pair.at(0)) && replicas.contains(pair.at(1))) with_pair += kSample;
  }
  const auto near = [](const Json& figure, double sampled) {
    return std::abs(figure.get<double>() - sampled) < 0.005;
  };
  const std::map<std::string, double> fair{
      {"a2", 4 / 7.0}, {"b1", 6 / 7.0}, {"c1", 0.5}, {"c2", 0.5}, {"d1", 4 / 7.0}};
  for (const auto& [name, share] : fair) {
    CHECK(owns[name] / share < step.at("imbalance").get<double>() + 0.005);
    CHECK(owns[name] / share > step.at("emptiest").get<double>() - 0.005);
  }
  CHECK(near(step.at("imbalance"), owns[step.at("fullest_node")] / fair.at(step["fullest_node"])));
  CHECK(near(step.at("emptiest"), owns[step.at("emptiest_node")] / fair.at(step["emptiest_node"])));
  CHECK(near(step.at("movement"), moved / (0.5 + 2 * (4 / 7.0 - 0.5))));
  CHECK(near(step.at("worst_pair").at("fraction"), with_pair));
  CHECK(step.at("worst_rack").at("ranges") == 0);
}

TEST_CASE("simulate tells people what a topology risks") {
  const ToolRun run = simulate(R"(node = [{name = "a1", rack = "a"}, {name = "b1", rack = "b"}]
[[step]]
join = [{name = "a2", rack = "a", weight = 4}, {name = "far", dc = "other"}])");
  CHECK(run.status == 0);
  for (const char* part :
       {"Start\n  Nodes       2, with 2 replicas", "only 2 of 3 copies",
        "Step 1: a2 joins, far joins", "Movement    1.000: copies 100% of the keys",
        "losing a costs the majority in 1 of 1 range, 100% of the keys", "With only 2 racks",
        "Node a1 has 16.7% of the weight", "Only datacenter dc1 holds data"}) {
    CHECK_THAT(run.out, mentions(part));
  }
  CHECK_THAT(run.out, !mentions("Tokens of"));
}

TEST_CASE("simulate reads a file however it is spelled") {
  const Json plain = simulated(R"(replicas = 2
node = [{name = "1", weight = 2.0}, {name = "b"}, {name = "c"}]
step = [{leave = ["1"], join = [{name = "1"}]}, {}])");
  CHECK(plain[0].at("replicas") == 2);
  CHECK(plain[2].at("moved") == 0);
  CHECK(plain == simulated("\xEF\xBB\xBFreplicas = 2.0\r\n[[node]]\r\nname = 1\r\nweight = 2\r\n"
                           "[[node]]\r\nname = 'b'\r\n[[node]]\r\nname = 'c'  # last\r\n"
                           "[[step]]\r\nleave = [1]\r\n[[step.join]]\r\nname = 1\r\n[[step]]"));
}

TEST_CASE("simulate names the line of a mistake, before it prints anything") {
  std::string crowd;
  for (int node = 0; node < 1996; ++node) crowd += fmt::format("{{name = {}}},", node);
  std::string dotted = "a";
  for (int part = 0; part < 100'000; ++part) dotted += ".a";
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"replicas = 17", "line 3: replicas must be a whole number from 1 to 16"},
      {"replicas = 2.5", "line 3: replicas must"},
      {"replicas = true", "line 3: replicas must"},
      {"steps = []", "line 3: unknown key 'steps' in the file"},
      {"[step]", "line 3: step must be a list"},
      {"[[step]\n", "line 3: Error while parsing"},
      {dotted + " = 1", "line 3: no key or name has over 255 dots"},
      {"[[step]]\nremove = []", "line 4: unknown key 'remove' in a step"},
      {"[[step]]\nleave = 'a1'", "line 4: leave must be a list"},
      {"[[step]]\nleave = ['a1']\n[[step]]\nleave = ['a1']", "line 6: there is no node 'a1'"},
      {"[[step]]\nleave = ['a1']\nweight = {a1 = 2}", "line 5: this step names the node 'a1' twi"},
      {"[[step]]\nleave = ['a1', 'a2', 'b1', 'c1', 'd1']", "line 3: this step leaves no node"},
      {"[[step]]\nweight = 2", "line 4: weight must name its nodes"},
      {"[[step]]\nweight = {a1 = nan}", "line 4: a weight must be a number from 0.01 to 1000"},
      {"[[step]]\nweight = {a1 = '2'}", "line 4: a weight must"},
      {"[[step]]\nweight = {db.example = 2}", "line 4: put a name with dots in quotes"},
      {"[[step]]\njoin = ['e1']", "line 4: a node is a table with a name"},
      {"[[step]]\njoin = [{name = 'a1'}]", "line 4: there is a node named 'a1' already"},
      {"[[step]]\njoin = [{name = 'e1', rack = ''}]", "line 4: the rack name is empty"},
      {"[[step]]\njoin = [{name = \"\\u001b[2J\"}]", "line 4: the node name contains the control"},
      {"[[step]]\njoin = [{name = 'e1', wieght = 2}]", "line 4: unknown key 'wieght' in a node"},
      {"[[step]]\njoin = [" + crowd + "]", "line 4: the limit is 2000 nodes"},
      {fmt::format("{}", fmt::join(Words(1001, "[[step]]"), "\n")), "line 1003: the limit is 1000"},
      {std::string(1U << 20U, '#'), "is over the limit of 1 MiB"}};
  for (const auto& [mistake, message] : mistakes) {
    CHECK_THAT(refusal(simulate(kFiveNodes + mistake)), mentions("plan.toml " + message));
  }
  CHECK_THAT(refusal(simulate("")), mentions("lists no nodes"));
  CHECK_THAT(refusal(simulate(kFiveNodes, {"--strategy", "crush"})), mentions("only one is ring"));
  CHECK_THAT(refusal(run_tool({"simulate", "/nowhere.toml"})), mentions("No such file"));
}

TEST_CASE("simulate asks no node unless --node names one") {
  const ScriptedNode node({});
  const ScopedVariable variable("GYRE_NODE", node.address());
  CHECK(simulate(kFiveNodes).status == 0);
  CHECK_THAT(refusal(run_tool({"simulate"})), mentions("give a FILE"));
  CHECK(node.requests().empty());
}

TEST_CASE("from a live ring, simulate plans what it would from the same tokens in a file") {
  const Json expected =
      simulated(std::string(kFiveNodes) + "[[step]]\nleave = ['a2']\nweight = {c1 = 3}");
  const auto live = [&](const std::string& file, int ring_epoch = 4) {
    const ScriptedNode node(answers_at(expected[0], ring_epoch));
    ToolRun run = simulate(file, {"--json", "--tokens", "--node", node.address()});
    CHECK(node.requests() == Words{"GYRE.ADMIN|status", "GYRE.ADMIN|ring"});
    return run;
  };
  CHECK(steps_of(live("[[step]]\nleave = ['id-a2']\nweight = {c1 = 3}")) == expected);
  CHECK(steps_of(ScriptedNode(answers_at(expected[0])).run({"simulate", "--json", "--tokens"})) ==
        Json::array({expected[0]}));

  CHECK_THAT(refusal(live(kFiveNodes)), mentions("line 1: with --node"));
  CHECK_THAT(refusal(live("[[step]]\nleave = ['a2', 'id-a2']")), mentions("twice"));
  CHECK_THAT(failure(live("", 5)), mentions("the ring changed"));

  Json stranger = expected[0];
  stranger["tokens"]["nobody"] = {"5"};
  CHECK_THAT(failure(ScriptedNode(answers_at(stranger)).run({"simulate"})),
             mentions("token 5 belongs to no member"));
}

}  // namespace gyre
