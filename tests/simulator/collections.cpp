#include "tests/simulator/collections.hpp"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "node/commands/page_size.hpp"
#include "storage/record.hpp"
#include "tests/history/queue.hpp"

namespace gyre {
namespace {

// Two share a partition, whose entries are then rows.
constexpr const char* kHash = "hash";
constexpr const char* kSet = "{both}set";
constexpr const char* kSortedSet = "{both}zset";
constexpr const char* kQueue = "queue";
constexpr const char* kScratch = "scratch";  // Filled and deleted, which leaves debris.

constexpr std::size_t kSmallPageBytes = 128;
constexpr int kBallast = 60;
constexpr int kRegisters = 4;

std::string member_name(int number) {
  return fmt::format("m{}", number);
}

Words with_ballast(Words command, const std::function<Words(int)>& each) {
  for (int i = 0; i < kBallast; ++i) std::ranges::move(each(i), std::back_inserter(command));
  return command;
}

std::string ballast_name(int number) {
  return fmt::format("ballast{}", number);
}

// The call as one on the string `key/member`.
Call as_register(Call call) {
  const Words words = std::move(call.command);
  const std::string& verb = words[0];
  const std::string key = words[1] + "/" + words[verb == "ZINCRBY" ? 3 : 2];
  if (verb == "HGET" || verb == "ZSCORE") {
    call.command = {"GET", key};
  } else if (verb == "HINCRBY" || verb == "ZINCRBY") {
    call.command = {"INCRBY", key, words[verb == "ZINCRBY" ? 2 : 3]};
  } else if (verb == "SISMEMBER") {
    call.command = {"EXISTS", key};
  } else if (verb == "SADD" || verb == "HSETNX") {
    call.command = {"SET", key, words.back(), "NX"};
    if (call.reply == "1") call.reply = "OK";
    if (call.reply == "0") call.reply.reset();
  } else {
    call.command = {"DEL", key};
  }
  return call;
}

void expect(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

}  // namespace

Collections::Collections(SimCluster& cluster)
    : cluster_(cluster), random_(cluster.scheduler().random()) {
  set_page_bytes_for_tests(kSmallPageBytes);
  run(0, with_ballast({"HSET", kHash}, [](int i) { return Words{ballast_name(i), "v"}; }));
  run(0, with_ballast({"SADD", kSet}, [](int i) { return Words{ballast_name(i)}; }));
  run(0, with_ballast({"ZADD", kSortedSet}, [](int i) {
        return Words{std::to_string(i), ballast_name(i)};
      }));
  for (int i = 0; i < kBallast / 4; ++i) {
    record(run(0, {"RPUSH", kQueue, fmt::format("element number {}", ++values_)}));
  }
}

Collections::~Collections() {
  set_page_bytes_for_tests(kUsualTreePageBytes);
}

Words Collections::next_command() {
  const std::string member = member_name(static_cast<int>(random_.below(kRegisters)));
  const std::string amount = std::to_string(1 + random_.below(20));
  const std::vector<Words> choices{{"HGET", kHash, member},
                                   {"HINCRBY", kHash, member, amount},
                                   {"HSETNX", kHash, member, std::to_string(1000 * ++values_)},
                                   {"HDEL", kHash, member},
                                   {"SADD", kSet, member},
                                   {"SREM", kSet, member},
                                   {"SISMEMBER", kSet, member},
                                   {"ZINCRBY", kSortedSet, amount, member},
                                   {"ZINCRBY", kSortedSet, amount, member},
                                   {"ZSCORE", kSortedSet, member},
                                   {"ZREM", kSortedSet, member},
                                   {"RPUSH", kQueue, fmt::format("element number {}", values_)},
                                   {"RPUSH", kQueue, fmt::format("element number {}", values_)},
                                   {"RPUSH", kQueue, fmt::format("element number {}", values_)},
                                   {"LPOP", kQueue},
                                   {"LPOP", kQueue},
                                   {"BLPOP", kQueue, "0.1"}};
  if (random_.chance(0.03)) return {"DEL", kScratch};
  if (!random_.chance(0.03)) return random_.pick(choices);
  return with_ballast({"ZADD", kScratch}, [&](int i) { return Words{amount, ballast_name(i)}; });
}

std::optional<Call> Collections::record(Call call) {
  if (call.command[1] == kScratch) return std::nullopt;
  if (call.command[1] != kQueue) return as_register(std::move(call));
  if (call.command[0] == "BLPOP" && call.status == Call::Status::replied && call.reply) {
    call.reply->erase(0, call.reply->find(',') + 1);
  }
  // A blocking pop may also end with nil because it met only TRYAGAIN for all its time.
  if (call.command[0] != "BLPOP" || call.reply) queue_calls_.push_back(std::move(call));
  return std::nullopt;
}

Call Collections::run(int via, const Words& command) {
  const auto invoked = cluster_.scheduler().now().count();
  SimReply reply = cluster_.run_all(via, {command}).front();
  expect(reply.status == Call::Status::replied && !reply.text.value_or("").starts_with("ERR"),
         fmt::format("a healthy cluster answered {} with {}", command[0], reply.text.value_or("")));
  return {command, invoked, cluster_.scheduler().now().count(), reply.status, reply.text};
}

void Collections::verify_members(int via, const Words& read, const Words& count, const Words& list,
                                 std::vector<Call>& history) {
  std::multiset<std::string> expected;
  for (int i = 0; i < kBallast; ++i) expected.insert(ballast_name(i));
  for (int i = 0; i < kRegisters; ++i) {
    const Call call = run(via, {read[0], read[1], member_name(i)});
    if (call.reply.value_or("0") != "0") expected.insert(member_name(i));
    history.push_back(as_register(call));
  }
  const std::vector<std::string> listed = absl::StrSplit(run(via, list).reply.value(), ',');
  expect(std::multiset(listed.begin(), listed.end()) == expected,
         fmt::format("{} lists {}", list[1], fmt::join(listed, " ")));
  expect(run(via, count).reply == std::to_string(expected.size()), count[0] + " is wrong");
}

void Collections::verify_and_delete(int via, std::vector<Call>& history) {
  verify_members(via, {"HGET", kHash}, {"HLEN", kHash}, {"HKEYS", kHash}, history);
  verify_members(via, {"SISMEMBER", kSet}, {"SCARD", kSet}, {"SMEMBERS", kSet}, history);
  verify_members(via, {"ZSCORE", kSortedSet}, {"ZCARD", kSortedSet},
                 {"ZRANGE", kSortedSet, "0", "-1"}, history);
  for (auto left = std::stol(run(via, {"LLEN", kQueue}).reply.value()); left >= 0; --left) {
    queue_calls_.push_back(run(via, {"LPOP", kQueue}));
    expect(queue_calls_.back().reply.has_value() == (left > 0), "LLEN is wrong");
  }
  if (const auto violation = find_queue_violation(queue_calls_))
    throw std::runtime_error(*violation);
  run(via, {"DEL", kHash, kSet, kSortedSet, kScratch});
}

bool Collections::have_rows_left() const {
  const std::set<std::string_view> ours{kHash, "both", kQueue, kScratch};
  return std::ranges::any_of(cluster_.running(), [&](int node) {
    return std::ranges::any_of(cluster_[node].platter, [&](const auto& entry) {
      const auto partition = PartitionKey::of_record(entry.first);
      return partition && ours.contains(partition->name()) && !is_head_key(entry.first) &&
             view_record(entry.second).value().body;
    });
  });
}

}  // namespace gyre
