#include "tests/faults/traffic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <string_view>

namespace gyre {
namespace {

constexpr std::string_view kWriteOnce = "once:";
constexpr std::uint64_t kWindowKeys = 16;
constexpr std::uint64_t kCallsPerKey = 200;
constexpr std::size_t kReadsAtOnce = 256;

std::string contended_key(std::uint64_t number) {
  return number % 3 == 0 ? fmt::format("{{tag{}}}:{}", number / 12, number)
                         : fmt::format("key:{}", number);
}

// `serial` numbers the calls of all clients.
Words mixed_command(Random& random, std::uint64_t serial) {
  // Far apart, so that a count tells which SET it descends from.
  const std::string value = std::to_string((serial + 1) * 1'000'000);
  if (random.chance(0.1)) return {"SET", fmt::format("{}{}", kWriteOnce, serial), value};

  const std::uint64_t oldest = serial / kCallsPerKey;
  const std::string key = contended_key(random.chance(0.02) ? random.below(oldest + 1)
                                                            : oldest + random.below(kWindowKeys));
  const std::uint64_t roll = random.below(100);
  if (roll < 35) return {"GET", key};
  if (roll < 55) return {"INCR", key};
  if (roll < 70) return {"SET", key, value};
  if (roll < 80) return {"SET", key, value, "NX"};
  if (roll < 85) return {"SET", key, value, "XX", "GET"};
  return {roll < 95 ? "DEL" : "GETDEL", key};
}

}  // namespace

WorkloadOptions mixed_traffic(std::uint64_t seed, Duration pause) {
  const auto serial = std::make_shared<std::atomic<std::uint64_t>>();
  return {.next_command = [serial](Random& random) { return mixed_command(random, (*serial)++); },
          .seed = seed,
          .pause = pause};
}

std::size_t read_everything(const Testbed& testbed, std::vector<Call>& history) {
  std::set<std::string> keys;
  for (const Call& call : history) keys.insert(call.command.at(1));
  std::vector<std::vector<Words>> batches;
  for (const std::string& key : keys) {
    if (batches.empty() || batches.back().size() == kReadsAtOnce) batches.emplace_back();
    batches.back().push_back({"GET", key});
  }

  std::set<std::string> existing;
  for (const std::size_t node : testbed.all()) {
    TestClient client = testbed.client(node);
    for (const auto& batch : batches) {
      for (Call& call : record_calls(client, batch)) {
        if (call.status != Call::Status::replied) {
          throw std::runtime_error(fmt::format("after healing, GET {} through node {} gave {}",
                                               call.command[1], node, call.reply.value_or("")));
        }
        if (call.reply) existing.insert(call.command[1]);
        history.push_back(std::move(call));
      }
    }
  }
  return existing.size();
}

std::optional<std::string> find_lost_write(const std::vector<Call>& history) {
  std::map<std::string_view, const Call*> acknowledged;
  for (const Call& call : history) {
    if (call.command[1].starts_with(kWriteOnce) && call.command[0] == "SET" && call.reply == "OK") {
      acknowledged[call.command[1]] = &call;
    }
  }
  for (const Call& call : history) {
    const auto write = acknowledged.find(call.command[1]);
    if (write == acknowledged.end() || call.command[0] != "GET") continue;
    if (call.reply != write->second->command[2]) {
      return fmt::format("{} was acknowledged at {}, but read as {}", write->first,
                         write->second->returned, call.reply.value_or(kNil));
    }
  }
  return std::nullopt;
}

void await_convergence(Testbed& testbed, std::optional<std::size_t> keys) {
  std::vector<std::size_t> held;
  std::size_t tombstones = 0;
  try {
    await("the replicas to converge", [&] {
      held.assign(Testbed::kRacks, 0);
      tombstones = 0;
      for (std::size_t rack = 0; rack < Testbed::kRacks; ++rack) {
        for (const std::size_t node : testbed.rack(rack)) {
          const Json stats = testbed[node].ask({"tablestats"});
          held[rack] += stats.at("keys").get<std::size_t>();
          tombstones += stats.at("tombstones").get<std::size_t>();
        }
      }
      return tombstones == 0 &&
             std::ranges::count(held, keys.value_or(held[0])) == std::ssize(held);
    });
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: the racks hold {} keys{}, and {} tombstones",
                                         error.what(), fmt::join(held, ", "),
                                         keys ? fmt::format(" of {}", *keys) : "", tombstones));
  }
}

}  // namespace gyre
