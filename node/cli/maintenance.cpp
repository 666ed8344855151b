#include "node/cli/maintenance.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>

#include "node/cli/progress.hpp"
#include "node/cli/reports.hpp"
#include "ring/support/time.hpp"

namespace gyre {
namespace {

constexpr auto kProgressInterval = 100ms;

// A stopping node sends its replies and closes its store.
constexpr auto kLongestStop = 60s;

Json await_repair(Connection& node, const Console& console) {
  ProgressLine line(console);
  for (;;) {
    Json status = node.admin({"repair", "status"});
    if (!status.at("running").get<bool>()) return status;
    line.show(fmt::format("Repairing: {:.0f}%, {}", status.at("progress").get<double>() * 100,
                          repair_text(status)));
    std::this_thread::sleep_for(kProgressInterval);
  }
}

void accept_loss(const ClientRequest& request, const Console& console) {
  if (!request.yes && !console.in_is_terminal) {
    throw UsageError("--accept-loss asks for confirmation, and there is no terminal. Add --yes.");
  }
  if (!request.yes) {
    confirm(console,
            "The node gives up on its damaged data and serves what is left. Keys may vanish or "
            "return to older values, for good.");
  }
  print(request, console, Connection(request.target).admin({"repair", "accept-loss"}),
        [](const Json& answer) {
          return fmt::format("Damaged spans given up: {}\n",
                             answer.at("spans").get<std::uint64_t>());
        });
}

}  // namespace

void repair(const ClientRequest& request, const Console& console) {
  if (request.accept_loss) return accept_loss(request, console);
  Connection node(request.target);
  std::vector<std::string_view> start{"repair", "start"};
  if (request.keyspace) start.emplace_back(*request.keyspace);
  Json status = node.admin(start);
  if (!request.no_wait) status = await_repair(node, console);

  const auto error = status.at("error").get<std::string>();
  if (request.json) console.out << json_text(status);
  if (!error.empty()) throw std::runtime_error("the repair failed: " + error);
  if (request.json) return;
  console.out << (request.no_wait ? "Started. `gyre netstats` counts what it repairs.\n"
                                  : fmt::format("Repair done: {}\n", repair_text(status)));
}

void compact(const ClientRequest& request, const Console& console) {
  print(request, console, Connection(request.target).admin_at_length({"compact"}), compaction_text);
}

void drain(const ClientRequest& request, const Console& console) {
  const std::string address = request.target.address.text();
  const auto patience = std::max(kLongestStop, request.target.timeout);
  Connection node(request.target);
  node.admin({"drain"});
  // The node leaves this one connection open until its process ends.
  if (!node.await_close(patience)) {
    throw std::runtime_error(
        fmt::format("{} began to stop, but has not ended within {} s. Check its log.", address,
                    patience.count()));
  }
  console.out << (request.json ? json_text({{"stopped", true}}) : address + " has stopped.\n");
}

}  // namespace gyre
