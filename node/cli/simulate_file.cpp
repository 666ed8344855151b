#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "node/cli/console.hpp"
#include "node/cli/simulate_scenario.hpp"
#include "node/cli/toml_text.hpp"

namespace gyre {
namespace {

constexpr std::string_view kNodeExample = R"({name = "a1", rack = "a"})";

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostScenarioBytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    throw UsageError(fmt::format("cannot read {}: {}. Give a TOML file of nodes and steps.", path,
                                 std::generic_category().message(errno)));
  }
  text.resize(static_cast<std::size_t>(file.gcount()));
  if (text.size() > kMostScenarioBytes) {
    throw UsageError(
        fmt::format("{} is over the limit of {} MiB.", path, kMostScenarioBytes >> 20U));
  }
  return text;
}

// Follows the members through the steps, so that a mistake is found before any planning.
class ScenarioReader {
 public:
  ScenarioReader(const std::string& path, Scenario& scenario) : path_(path), scenario_(scenario) {}

  void read() {
    const toml::table file = parse();
    allow_keys(file, "the file", {"replicas", "node", "step"});
    scenario_.live ? start_live(file, *scenario_.live) : found(file);
    for (const toml::node& step : list(file, "step", "a [[step]] heading for each step")) {
      if (scenario_.steps.size() == kMostSimulatedSteps) {
        fail(step, fmt::format("the limit is {} steps.", kMostSimulatedSteps));
      }
      scenario_.steps.push_back(read_step(step));
    }
  }

 private:
  [[noreturn]] void fail(std::size_t line, std::string_view problem) const {
    throw UsageError(fmt::format("{} line {}: {}", path_, line, problem));
  }

  template <typename Located>
  [[noreturn]] void fail(const Located& where, std::string_view problem) const {
    fail(std::size_t{where.source().begin.line}, problem);
  }

  toml::table parse() const {
    try {
      return parse_toml_text(read_text(path_));
    } catch (const toml::parse_error& error) {
      fail(error, fmt::format("{}. The file must be TOML in UTF-8, such as: node = [{}]",
                              error.description(), kNodeExample));
    }
  }

  void allow_keys(const toml::table& table, std::string_view what,
                  std::initializer_list<std::string_view> keys) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::find(keys, key.str()) != keys.end()) continue;
      fail(key, fmt::format("unknown key '{}' in {}. The keys are {}.", key.str(), what,
                            fmt::join(keys, ", ")));
    }
  }

  // Empty if the key is absent.
  const toml::array& list(const toml::table& table, std::string_view key,
                          std::string_view example) const {
    const toml::node* value = table.get(key);
    if (value == nullptr) return nothing_;
    if (!value->is_array()) fail(*value, fmt::format("{} must be a list: write {}.", key, example));
    return *value->as_array();
  }

  std::string text(const toml::node& value, std::string_view what) const {
    if (const auto* number = value.as_integer()) return std::to_string(number->get());
    if (!value.is_string()) fail(value, fmt::format("the {} name must be text in quotes.", what));
    const std::string& name = value.as_string()->get();
    if (const auto flaw = name_flaw(what, name)) fail(value, *flaw + '.');
    return name;
  }

  double weight(const toml::node& value) const {
    const double number = value.is_number() ? value.value_or(0.0) : 0;
    if (number >= kLeastWeight && number <= kMostWeight) return number;
    fail(value, fmt::format("a weight must be a number from {} to {}, without quotes.",
                            kLeastWeight, kMostWeight));
  }

  void start_live(const toml::table& file, const Ring& ring) {
    for (const std::string_view key : {"replicas", "node"}) {
      if (const toml::node* value = file.get(key)) {
        fail(*value, fmt::format("with --node the cluster is the start, so the file may hold only "
                                 "steps. Remove '{}', or --node.",
                                 key));
      }
    }
    data_dc_ = ring.placements.front().current.front().dc;
    for (const Member& member : ring.members) admit({member.id, member.profile});
  }

  void found(const toml::table& file) {
    if (const toml::node* replicas = file.get("replicas")) {
      scenario_.replicas = replicas->is_number() ? replicas->value_or(0U) : 0;
      if (scenario_.replicas < 1 || scenario_.replicas > kMostReplicas) {
        fail(*replicas, fmt::format("replicas must be a whole number from 1 to {}, without quotes.",
                                    kMostReplicas));
      }
    }
    scenario_.founders = read_nodes(file, "node");
    if (scenario_.founders.empty()) {
      throw UsageError(fmt::format(
          "{} lists no nodes. Begin it with node = [{}], or start from a cluster with --node.",
          path_, kNodeExample));
    }
  }

  void admit(const Candidate& node) {
    present_[scenario_.names.at(node.id)] = node.id;
    if (data_dc_.empty()) data_dc_ = node.profile.dc;
    if (node.profile.dc == data_dc_) holders_.insert(node.id);
  }

  std::vector<Candidate> read_nodes(const toml::table& table, std::string_view key) {
    std::vector<Candidate> nodes;
    for (const toml::node& entry : list(table, key, fmt::format("{} = [{}]", key, kNodeExample))) {
      nodes.push_back(read_node(entry));
      admit(nodes.back());
      if (present_.size() > kMostSimulatedNodes) {
        fail(entry, fmt::format("the limit is {} nodes at a time.", kMostSimulatedNodes));
      }
    }
    return nodes;
  }

  // A further node on another host would have to hold a copy of everything.
  std::optional<std::string> shared_host() const {
    if (!scenario_.live) return std::nullopt;
    const auto& members = scenario_.live->members;
    const std::string& host = members.front().profile.host;
    const bool shared =
        members.size() > 1 && std::ranges::all_of(members, [&](const Member& member) {
          return member.profile.host == host;
        });
    return shared ? std::optional(host) : std::nullopt;
  }

  Candidate read_node(const toml::node& entry) {
    const toml::table* node = entry.as_table();
    if (node != nullptr) allow_keys(*node, "a node", {"name", "rack", "host", "weight", "dc"});
    if (node == nullptr || !node->contains("name")) {
      fail(entry, fmt::format("a node is a table with a name, such as {}.", kNodeExample));
    }
    const auto label = [&](std::string_view key, std::string_view what, const std::string& usual) {
      return node->contains(key) ? text(node->at(key), what) : usual;
    };
    const std::string name = text(node->at("name"), "node");
    if (present_.contains(name) || scenario_.real_ids.contains(name)) {
      fail(entry, fmt::format("there is a node named '{}' already.", name));
    }
    return {scenario_.enrol(name),
            {label("dc", "datacenter", data_dc_.empty() ? "dc1" : data_dc_),
             label("rack", "rack", "rack1"), label("host", "host", shared_host().value_or(name)),
             node->contains("weight") ? weight(node->at("weight")) : 1}};
  }

  // A member that this step has not `named` yet.
  template <typename Located>
  NodeId member(const std::string& given, const Located& where, std::set<NodeId>& named) const {
    const auto real = scenario_.real_ids.find(given);
    const auto found =
        present_.find(real == scenario_.real_ids.end() ? given : scenario_.names.at(real->second));
    if (found == present_.end()) {
      fail(where, fmt::format("there is no node '{}' before this step.{}", given,
                              scenario_.live ? " Give an address or id from `gyre status`." : ""));
    }
    if (!named.insert(found->second).second) {
      fail(where, fmt::format("this step names the node '{}' twice.", given));
    }
    return found->second;
  }

  std::vector<Reweight> read_weights(const toml::node& weights, std::set<NodeId>& named) const {
    if (!weights.is_table()) fail(weights, "weight must name its nodes: write weight = {a1 = 2}.");
    std::vector<Reweight> changes;
    for (const auto& [name, value] : *weights.as_table()) {
      if (value.is_table()) fail(name, "put a name with dots in quotes.");
      changes.push_back({member(std::string(name.str()), name, named), weight(value)});
    }
    return changes;
  }

  Change read_step(const toml::node& entry) {
    if (!entry.is_table()) fail(entry, "write a [[step]] heading for each step.");
    const toml::table& step = *entry.as_table();
    allow_keys(step, "a step", {"join", "leave", "weight"});
    Change change;
    std::set<NodeId> named;
    for (const toml::node& name : list(step, "leave", R"(leave = ["a1"])")) {
      change.leave.push_back(member(text(name, "node"), name, named));
    }
    if (step.contains("weight")) change.reweight = read_weights(step.at("weight"), named);
    for (const NodeId id : change.leave) {
      present_.erase(scenario_.names.at(id));
      holders_.erase(id);
    }
    change.join = read_nodes(step, "join");
    if (holders_.empty()) {
      fail(step,
           fmt::format("this step leaves no node to hold the data of datacenter {}.", data_dc_));
    }
    return change;
  }

  const std::string& path_;
  Scenario& scenario_;
  const toml::array nothing_;
  std::string data_dc_;
  std::map<std::string, NodeId> present_;
  std::set<NodeId> holders_;  // Those present in the datacenter that has the data.
};

}  // namespace

void read_scenario(const std::string& path, Scenario& scenario) {
  ScenarioReader(path, scenario).read();
}

}  // namespace gyre
