#include "tests/faults/testbed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "node/config/secrets.hpp"

namespace gyre {
namespace {

std::vector<Words> flags_of(std::size_t nodes) {
  std::vector<Words> flags;
  for (std::size_t node = 0; node < nodes; ++node) {
    flags.push_back({"--rack", fmt::format("r{}", node % Testbed::kRacks + 1), "--host-name",
                     fmt::format("host{}", node + 1), "--tombstone-grace",
                     fmt::format("{}s", Testbed::kTombstoneGrace.count())});
  }
  return flags;
}

Words with_wall_clock(const std::string& offset_file) {
  return {"/usr/bin/env", "TZ=UTC",
          // The dynamic linker expands $LIB.
          std::string("LD_PRELOAD=") + GYRE_REAL_TIMERS + ":/usr/$LIB/faketime/libfaketimeMT.so.1",
          "FAKETIME_TIMESTAMP_FILE=" + offset_file, "FAKETIME_CACHE_DURATION=1",
          "FAKETIME_DONT_FAKE_MONOTONIC=1",
          // This workaround would make timed waits on the monotonic clock return at once.
          "FAKETIME_FORCE_MONOTONIC_FIX=0", "NO_FAKE_STAT=1"};
}

}  // namespace

std::vector<Cut> cuts_between(const Group& left, const Group& right) {
  std::vector<Cut> cuts;
  for (const std::size_t one : left) {
    for (const std::size_t other : right) cuts.insert(cuts.end(), {{one, other}, {other, one}});
  }
  return cuts;
}

std::vector<Cut> cuts_from(const Group& senders, const Group& receivers) {
  std::vector<Cut> cuts;
  for (const std::size_t from : senders) {
    for (const std::size_t to : receivers) {
      cuts.push_back({.from = from, .to = to, .own_connections_only = true});
    }
  }
  return cuts;
}

Testbed::Testbed(std::size_t nodes)
    : size_(nodes), network_(nodes), cluster_(flags_of(nodes), [next = std::size_t{0}]() mutable {
        return PrivateNetwork::address(next++);
      }) {
  const std::string secrets = files_ / "secrets";
  create_secrets(secrets);
  password_ = load_password(secrets);
  for (const std::size_t node : all()) {
    set_clock(node, 0s);
    cluster_[node].secrets = secrets;
    Words& launcher = cluster_[node].launcher = network_.launcher(node);
    std::ranges::copy(with_wall_clock(clock_file(node)), std::back_inserter(launcher));
  }
}

Group Testbed::all_but(const Group& group) const {
  Group rest;
  for (std::size_t node = 0; node < size_; ++node) {
    if (std::ranges::count(group, node) == 0) rest.push_back(node);
  }
  return rest;
}

Group Testbed::rack(std::size_t index) const {
  Group group;
  for (std::size_t node = index; node < size_; node += kRacks) group.push_back(node);
  return group;
}

TestClient Testbed::client(std::size_t node) const {
  return TestClient(PrivateNetwork::address(node), password_);
}

Workload Testbed::start_clients(const Group& nodes, WorkloadOptions options) const {
  std::vector<Address> addresses(nodes.size());
  std::ranges::transform(nodes, addresses.begin(), PrivateNetwork::address);
  options.password = password_;
  return Workload(addresses, std::move(options));
}

std::string Testbed::clock_file(std::size_t node) const {
  return files_ / fmt::format("clock{}", node);
}

void Testbed::set_clock(std::size_t node, std::chrono::seconds offset) {
  // Renamed into place, so that the node never reads half of it.
  std::filesystem::rename(files_.write("clock", fmt::format("{:+}\n", offset.count())),
                          clock_file(node));
}

std::chrono::seconds Testbed::logged_clock(std::size_t node) {
  const std::string log = cluster_[node].program().log();
  const std::string line = log.substr(log.rfind('\n', log.size() - 2) + 1);
  std::tm stamp{};
  if (strptime(line.c_str(), "%Y-%m-%d %H:%M:%S", &stamp) == nullptr) {
    throw std::runtime_error("a line of the log has no time: " + line);
  }
  return std::chrono::seconds(timegm(&stamp) - std::time(nullptr));
}

void Testbed::await_seen_down(const Group& lost, const Group& observers) {
  for (const std::size_t observer : observers) {
    for (const std::size_t node : lost) {
      await(fmt::format("node {} to call node {} down", observer, node),
            [&] { return cluster_[observer].view_of(cluster_[node])["up"] == false; });
    }
  }
}

void Testbed::require_no_exit() {
  for (TestNode& node : cluster_.nodes()) {
    for (Program& run : node.runs) {
      const int result = run.process().result().value_or(-SIGKILL);
      if (result == -SIGKILL) continue;
      throw std::runtime_error(
          fmt::format("{} ended by itself with {}:\n{}", node.address.text(), result, run.log()));
    }
  }
}

}  // namespace gyre
