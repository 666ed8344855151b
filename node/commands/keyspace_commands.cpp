#include <fmt/core.h>

#include <charconv>
#include <memory>
#include <utility>

#include "node/commands/command_operation.hpp"
#include "node/commands/glob.hpp"
#include "node/commands/server_handlers.hpp"
#include "node/commands/session.hpp"
#include "node/runtime/whole_node.hpp"

namespace gyre::commands {
namespace {

using Answer = Callback<std::string>;

// For the commands that take every step. A step gives fewer if it must.
constexpr std::size_t kKeysPerStep = 4096;

// What the unfinished replies to KEYS may hold together.
constexpr std::size_t kMostGatheredBytes = 2 * kFullAllowance;

void run_on_keyspaces(ConnectionState& connection, Answer done, WholeNode::Job job) {
  WholeNode* node = connection.host.backend.whole_node();
  if (node == nullptr) return done(error_reply("ERR this server is no node of a cluster"));
  node->run(std::move(job), std::move(done));
}

KeyQuery query_of(const ConnectionState& connection) {
  return {connection.db, connection.cluster_aware};
}

// Arrays, bulk strings and integers are the same in both protocols.
Reply append_to(std::string& out) {
  return {out, Protocol::resp2};
}

struct KeyFilter {
  std::string pattern = "*";
  std::optional<std::string> type;

  void apply(std::vector<FoundKey>& keys) const {
    std::erase_if(keys, [&](const FoundKey& key) {
      return (type && !is_keyword(*type, key.type)) || !matches_glob(pattern, key.name);
    });
  }
};

// The reply to DBSIZE, as it grows.
class KeyCount {
 public:
  std::optional<std::string> add(const std::vector<FoundKey>& keys) {
    count_ += std::ssize(keys);
    return std::nullopt;
  }

  std::string reply() const {
    std::string out;
    append_to(out).integer(count_);
    return out;
  }

 private:
  std::int64_t count_ = 0;
};

// Likewise for KEYS.
class KeyNames {
 public:
  KeyNames(KeyFilter filter, std::shared_ptr<ClientCounts> counts)
      : filter_(std::move(filter)), counts_(std::move(counts)) {}
  KeyNames(const KeyNames&) = delete;
  KeyNames& operator=(const KeyNames&) = delete;
  ~KeyNames() { counts_->gathered_key_bytes -= charged_; }

  // Gives the error that ends the command, if any.
  std::optional<std::string> add(std::vector<FoundKey>& keys) {
    filter_.apply(keys);
    count_ += keys.size();
    for (const FoundKey& key : keys) append_to(elements_).bulk(key.name);
    counts_->gathered_key_bytes += elements_.size() - std::exchange(charged_, elements_.size());
    if (charged_ > kFullAllowance) {
      return error_reply(
          fmt::format("ERR too big reply: the limit is {} MiB; use SCAN", kFullAllowance / kMiB));
    }
    if (counts_->gathered_key_bytes <= kMostGatheredBytes) return std::nullopt;
    return error_reply("TRYAGAIN other KEYS commands hold this node's memory; use SCAN");
  }

  std::string reply() {
    std::string header;
    append_to(header).array(count_);
    return std::move(elements_.insert(0, header));
  }

 private:
  KeyFilter filter_;
  std::shared_ptr<ClientCounts> counts_;
  std::string elements_;
  std::size_t count_ = 0;
  std::size_t charged_ = 0;
};

template <typename Sum>
void sum_up_keys(Keyspaces& keyspaces, KeyQuery query, std::unique_ptr<Sum> sum, Answer done) {
  query.count = kKeysPerStep;
  keyspaces.scan(query, [&keyspaces, query, sum = std::move(sum),
                         done = std::move(done)](FoundKeys found) mutable {
    if (found.failure) return done(failure_reply(Outcome::not_applied, *found.failure));
    if (auto error = sum->add(found.keys)) return done(std::move(*error));
    if (found.cursor == 0) return done(sum->reply());
    query.cursor = found.cursor;
    sum_up_keys(keyspaces, query, std::move(sum), std::move(done));
  });
}

template <typename Sum>
void start_sum(ConnectionState& connection, std::unique_ptr<Sum> sum, Answer done) {
  run_on_keyspaces(connection, std::move(done),
                   [query = query_of(connection), sum = std::move(sum)](Keyspaces& keyspaces,
                                                                        Answer answer) mutable {
                     sum_up_keys(keyspaces, query, std::move(sum), std::move(answer));
                   });
}

// Gives Redis's error, if any.
std::optional<std::string_view> parse_key_scan(const Request& args, KeyQuery& query,
                                               KeyFilter& filter) {
  const std::string_view digits = args[1];
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), query.cursor);
  if (error != std::errc() || end != digits.end()) return "ERR invalid cursor";
  for (std::size_t i = 2; i < args.size(); i += 2) {
    if (i + 1 == args.size()) return kSyntaxError;
    if (is_keyword(args[i], "match")) {
      filter.pattern = args[i + 1].substr(0, kMaxPatternBytes + 1);
    } else if (is_keyword(args[i], "type")) {
      filter.type = excerpt(args[i + 1]);
    } else if (is_keyword(args[i], "count")) {
      const auto count = parse_integer(args[i + 1]);
      if (!count) return kNotAnInteger;
      if (*count < 1) return kSyntaxError;
      query.count = static_cast<std::size_t>(*count);
    } else {
      return kSyntaxError;
    }
  }
  return std::nullopt;
}

std::string key_scan_reply(FoundKeys found, const KeyFilter& filter) {
  if (found.failure) return failure_reply(Outcome::not_applied, *found.failure);
  filter.apply(found.keys);
  std::string out;
  Reply reply = append_to(out);
  reply.array(2);
  reply.bulk(std::to_string(found.cursor));
  reply.array(found.keys.size());
  for (const FoundKey& key : found.keys) reply.bulk(key.name);
  return out;
}

// Both ways are immediate, and leave the records to be deleted in the background.
void flush_keyspaces(ConnectionState& connection, std::optional<std::uint32_t> db,
                     const Request& args, Answer done) {
  if (args.size() > 2 ||
      (args.size() == 2 && !is_keyword(args[1], "sync") && !is_keyword(args[1], "async"))) {
    return done(error_reply(kSyntaxError));
  }
  run_on_keyspaces(connection, std::move(done), [db](Keyspaces& keyspaces, Answer answer) {
    keyspaces.flush(
        db, [answer = std::move(answer)](Outcome outcome, const std::string& cause) mutable {
          answer(outcome == Outcome::done ? "+OK\r\n" : failure_reply(outcome, cause));
        });
  });
}

}  // namespace

void scan_keys(ConnectionState& connection, const Request& args, Answer done) {
  KeyQuery query = query_of(connection);
  KeyFilter filter;
  if (const auto error = parse_key_scan(args, query, filter)) return done(error_reply(*error));
  if (filter.pattern.size() > kMaxPatternBytes) return done(error_reply(kLongPatternError));
  run_on_keyspaces(
      connection, std::move(done), [query, filter](Keyspaces& keyspaces, Answer answer) {
        keyspaces.scan(query, [filter, answer = std::move(answer)](FoundKeys found) mutable {
          answer(key_scan_reply(std::move(found), filter));
        });
      });
}

void list_keys(ConnectionState& connection, const Request& args, Answer done) {
  if (args[1].size() > kMaxPatternBytes) return done(error_reply(kLongPatternError));
  start_sum(connection,
            std::make_unique<KeyNames>(KeyFilter{std::string(args[1])}, connection.host.counts),
            std::move(done));
}

void dbsize(ConnectionState& connection, const Request& /*args*/, Answer done) {
  start_sum(connection, std::make_unique<KeyCount>(), std::move(done));
}

void randomkey(ConnectionState& connection, const Request& /*args*/, Answer done) {
  const auto encode = [protocol = connection.protocol](const FoundKeys& found) {
    if (found.failure) return failure_reply(Outcome::not_applied, *found.failure);
    std::string out;
    Reply reply(out, protocol);
    found.keys.empty() ? reply.null() : reply.bulk(found.keys.front().name);
    return out;
  };
  run_on_keyspaces(
      connection, std::move(done),
      [query = query_of(connection), encode](Keyspaces& keyspaces, Answer answer) {
        keyspaces.pick(query, [encode, answer = std::move(answer)](const FoundKeys& found) mutable {
          answer(encode(found));
        });
      });
}

void flushdb(ConnectionState& connection, const Request& args, Answer done) {
  flush_keyspaces(connection, connection.db, args, std::move(done));
}

void flushall(ConnectionState& connection, const Request& args, Answer done) {
  flush_keyspaces(connection, std::nullopt, args, std::move(done));
}

}  // namespace gyre::commands
