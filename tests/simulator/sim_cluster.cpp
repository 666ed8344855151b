#include "tests/simulator/sim_cluster.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <set>
#include <stdexcept>

namespace gyre {

SimCluster::SimCluster(const SimOptions& options)
    : options_(options),
      scheduler_(options.seed),
      network_(scheduler_, [this](int to, std::string frame) {
        if (to < size()) (*this)[to].deliver(std::move(frame));
      }) {
  for (int i = 0; i < options.nodes; ++i) add_machine();
  if (!options.form) return;
  for (const auto& machine : machines_) machine->start();
  if (options.keyspaces < kDefaultKeyspaces) {
    await_ring([&] { return stores_one_settled_ring(size()); }, size(), 60s);
    Ring ring = machines_.front()->stored_ring().value();
    ring.keyspaces.resize(options.keyspaces);
    for (const auto& machine : machines_) {
      machine->cut_power();
      machine->store_ring(ring);
      machine->start();
    }
  }
  settle(options.nodes);
}

int SimCluster::add_machine() {
  const int index = size();
  NodeSettings settings{.address = Machine::address_of(index),
                        .cache_bytes = options_.cache_bytes,
                        .tombstone_grace = options_.tombstone_grace,
                        .segment_bytes = options_.segment_bytes};
  settings.description.rack = fmt::format("r{}", index % options_.racks);
  for (int seed = 0; seed < options_.nodes; ++seed) {
    settings.seeds.push_back(Machine::address_of(seed));
  }
  machines_.push_back(std::make_unique<Machine>(scheduler_, network_, index, std::move(settings)));
  Machine& machine = *machines_.back();
  machine.most_page_entries = options_.most_page_entries;
  machine.drive.headroom = options_.headroom;
  machine.thread_counts = options_.thread_counts;
  machine.most_sync = options_.most_sync;
  machine.drive.on_edit = [this](const Edit& edit) {
    if (on_edit) on_edit(edit);
  };
  return index;
}

void SimCluster::settle(int members, Duration limit) {
  await_ring([&] { return is_settled(members); }, members, limit);
}

void SimCluster::await_ring(const std::function<bool()>& settled, int members, Duration limit) {
  const Duration end = scheduler_.now() + limit;
  while (!settled()) {
    if (scheduler_.now() > end) {
      throw std::runtime_error(fmt::format("the cluster did not settle with {} members", members));
    }
    run_for(50ms);
  }
}

std::vector<int> SimCluster::running() const {
  std::vector<int> nodes;
  for (int node = 0; node < size(); ++node) {
    if (machines_[static_cast<std::size_t>(node)]->powered()) nodes.push_back(node);
  }
  return nodes;
}

bool SimCluster::stores_one_settled_ring(int members) {
  const std::vector<int> nodes = running();
  const std::string* first = nullptr;
  for (const int node : nodes) {
    const Platter& platter = (*this)[node].platter;
    const auto note = platter.find(kRingNote);
    if (note == platter.end() || (first != nullptr && *first != note->second)) return false;
    first = &note->second;
  }
  if (nodes.empty()) return false;
  const Ring ring = (*this)[nodes.front()].stored_ring().value();
  return !ring.joint && std::ssize(ring.members) == members;
}

// The platters are far cheaper to ask than the nodes, so they come first.
bool SimCluster::is_settled(int members) {
  if (!stores_one_settled_ring(members)) return false;
  std::set<int> epochs;
  for (const int node : running()) {
    const auto status = admin(node, "status");
    if (status.is_null() || status["settled"] != true || std::ssize(status["nodes"]) != members ||
        admin(node, "info")["serving"] != true) {
      return false;
    }
    epochs.insert(status["epoch"].get<int>());
  }
  return epochs.size() == 1;
}

void SimCluster::isolate(int node) {
  for (int other = 0; other < size(); ++other) {
    if (other == node) continue;
    network_.cut(node, other);
    network_.cut(other, node);
  }
}

void SimCluster::restart(int node) {
  (*this)[node].cut_power();
  (*this)[node].start();
  run_for(10ms);
}

std::shared_ptr<std::string> SimCluster::begin(int via, std::string_view command) {
  auto reply = std::make_shared<std::string>();
  const Words words = absl::StrSplit(std::string(command), ' ');
  (*this)[via].send_commands({words}, [reply](const std::vector<SimReply>& replies) {
    *reply = replies.front().text.value_or("(nil)");
  });
  return reply;
}

std::string SimCluster::await(const std::shared_ptr<std::string>& reply) {
  if (!scheduler_.run_until([&] { return !reply->empty(); }, 60s)) {
    throw std::runtime_error("a command was never answered");
  }
  return *reply;
}

std::string SimCluster::run(int via, std::string_view command) {
  return await(begin(via, command));
}

std::vector<SimReply> SimCluster::run_all(int via, const std::vector<Words>& pipeline) {
  const auto replies = std::make_shared<std::vector<SimReply>>();
  (*this)[via].send_commands(pipeline, [replies](auto all) { *replies = std::move(all); });
  if (!scheduler_.run_until([&] { return !replies->empty(); }, 120s)) {
    throw std::runtime_error("a pipeline was never answered");
  }
  return std::move(*replies);
}

nlohmann::json SimCluster::admin(int via, std::string_view request) {
  const auto reply = run(via, fmt::format("GYRE.ADMIN {}", request));
  return reply.starts_with('{') ? nlohmann::json::parse(reply) : nlohmann::json();
}

std::vector<int> SimCluster::replicas(int via, const std::string& key) {
  const auto endpoints = admin(via, "getendpoints 0 " + key);
  std::vector<int> nodes;
  for (const auto& address : endpoints.at("replicas")) {
    nodes.push_back(Machine::index_of(address.get<std::string>()).value());
  }
  return nodes;
}

}  // namespace gyre
