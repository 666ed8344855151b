#include "node/cli/dev_plan.hpp"

#include <fmt/core.h>

#include "node/cli/console.hpp"
#include "node/config/node_options.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kDefaultNodes = 3;
constexpr unsigned kRacks = 3;

// Ports 1000 apart are set aside for one node.
constexpr unsigned kHighestNumber = 1000;

std::string name_of(unsigned number) {
  return fmt::format("node{}", number);
}

DevNode numbered_node(const DevOptions& options, unsigned number) {
  try {
    return {name_of(number), options.data_dir / name_of(number),
            parse_address(fmt::format("127.0.0.1:{}", options.port + number - 1)),
            fmt::format("r{}", (number - 1) % kRacks + 1)};
  } catch (const std::invalid_argument& error) {
    throw UsageError(fmt::format("--port: {}", error.what()));
  }
}

}  // namespace

std::optional<std::string> DevNode::departure() const {
  if (fs::exists(data_dir / kRetiredMark)) return name + " has left the cluster";
  if (fs::exists(data_dir / kRemovedMark)) return name + " was removed from the cluster";
  return std::nullopt;
}

DevPlan plan_dev_cluster(const DevOptions& options) {
  DevPlan plan;
  unsigned highest = 0;
  for (unsigned number = 1; number <= kHighestNumber; ++number) {
    if (!fs::exists(options.data_dir / name_of(number))) continue;
    while (++highest < number) {
      plan.notes.push_back(
          fmt::format("{} has no directory, so it does not start. If `gyre status` still lists it, "
                      "restore the directory, run `gyre removenode`, or delete {} to begin anew.",
                      name_of(highest), options.data_dir.string()));
    }
    DevNode node = numbered_node(options, number);
    if (const auto departure = node.departure()) {
      plan.notes.push_back(*departure + ", and stays out.");
    } else {
      plan.nodes.push_back(std::move(node));
    }
  }

  const std::size_t members = plan.nodes.size();
  const std::size_t wanted = options.nodes.value_or(members > 0 ? members : kDefaultNodes);
  if (wanted < members) {
    plan.notes.push_back(fmt::format(
        "The cluster in {} has {} nodes, so all of them start. Shrink it with `gyre decommission "
        "--node HOST:PORT`, or begin a new one with another --data-dir.",
        options.data_dir.string(), members));
  } else if (members > 0) {
    plan.notes.push_back(
        fmt::format("Resuming the {}-node cluster in {}{}.", members, options.data_dir.string(),
                    wanted > members ? fmt::format(", and growing it to {}", wanted) : ""));
  }
  while (plan.nodes.size() < wanted) plan.nodes.push_back(numbered_node(options, ++highest));
  return plan;
}

}  // namespace gyre
