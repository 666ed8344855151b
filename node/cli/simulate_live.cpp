#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <ostream>

#include "node/cli/simulate_scenario.hpp"

namespace gyre {
namespace {

Profile profile_of(const Json& node) {
  return {node.at("dc"), node.at("rack"), node.at("host"), node.at("weight")};
}

// `status` lists members in the ring's order, which is all that a plan takes from their numbers.
void add_members(const Json& nodes, Scenario& scenario, Ring& ring) {
  std::map<std::string, int> at_address;
  for (const Json& node : nodes) ++at_address[node.at("address")];
  for (const Json& node : nodes) {
    if (node.at("state") == "joining") continue;
    const std::string address = node.at("address");
    const std::string real_id = node.at("id");
    const NodeId id =
        scenario.enrol(address.empty() || at_address[address] > 1 ? real_id : address);
    scenario.real_ids[real_id] = id;
    ring.members.push_back({id, ring.next_number, profile_of(node)});
    ring.next_number = MemberNumber{static_cast<std::uint32_t>(ring.members.size() + 1)};
  }
}

Layout layout_of(const Json& tokens, const Scenario& scenario, const Ring& ring) {
  std::map<std::string, MemberNumber> owners;
  for (const auto& [real_id, id] : scenario.real_ids) {
    owners[real_id] = std::ranges::find(ring.members, id, &Member::id)->number;
  }
  Layout layout{tokens.at(0).at("dc"), scenario.replicas, {}};
  for (const Json& entry : tokens) {
    Token token;
    if (!absl::SimpleAtoi(entry.at("token").get<std::string>(), &token.value)) {
      throw std::invalid_argument("a token is not a number");
    }
    layout.tokens.push_back({token, owners[entry.at("id")]});
  }
  return layout;
}

Scenario scenario_of(const Json& status, const Json& tokens) {
  Scenario scenario{.replicas = status.at("replicas").at("wanted")};
  Ring ring{.cluster = {1, 1}, .epoch = 1};
  add_members(status.at("nodes"), scenario, ring);
  ring.placements.push_back({{layout_of(tokens, scenario, ring)}, {}});
  ring.keyspaces.push_back({"default", 0, Generation{1}});
  if (const auto flaw = find_flaw(ring)) throw std::invalid_argument(*flaw);
  scenario.live = std::move(ring);
  return scenario;
}

}  // namespace

Scenario fetch_scenario(const Target& target, std::ostream& notes) {
  const auto misunderstood = [&](const std::exception& error) {
    return std::runtime_error(
        fmt::format("cannot understand the ring of {}: {}. Use the gyre of the node's version.",
                    target.address.text(), error.what()));
  };
  try {
    Connection node(target);
    const Json status = node.admin({"status"});
    const Json ring = node.admin({"ring"});
    if (status.at("epoch") != ring.at("epoch")) {
      throw std::runtime_error("the ring changed while it was being read. Try again.");
    }
    if (!status.at("settled").get<bool>()) {
      notes << "A change is running or waiting. This starts from the ring as it was before.\n";
    }
    return scenario_of(status, ring.at("tokens"));
  } catch (const Json::exception& error) {
    throw misunderstood(error);
  } catch (const std::invalid_argument& error) {
    throw misunderstood(error);
  }
}

}  // namespace gyre
