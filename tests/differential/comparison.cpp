#include "tests/differential/comparison.hpp"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <stdexcept>

namespace gyre {
namespace {

// How far the two clocks may be apart on a busy machine.
constexpr std::int64_t kClockSlackMs = 30'000;

// Gyre's refusals of what Redis would do, after which nothing has changed.
constexpr std::string_view kRefusals[] = {"CROSSSLOT", "ERR too big", "ERR copying to another",
                                          "ERR SORT supports"};

bool is_among(const std::string& name, std::string_view names) {
  return names.find(' ' + name + ' ') != std::string_view::npos;
}

bool has_word(const Words& words, std::string_view wanted) {
  return std::any_of(words.begin(), words.end(),
                     [&](auto& word) { return is_keyword(word, wanted); });
}

std::int64_t number_in(const ParsedReply& reply) {
  return parse_integer(reply.text).value_or(0);
}

void require_same(const std::string& ours, const std::string& theirs) {
  if (ours == theirs) return;
  const auto same = std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end()).first;
  const auto from = std::max<std::ptrdiff_t>(0, same - ours.begin() - 100);
  throw std::runtime_error("Gyre:  " + absl::CHexEscape(ours.substr(from, 200)) +
                           "\nRedis: " + absl::CHexEscape(theirs.substr(from, 200)));
}

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

void drop_minus_of_zero(ParsedReply& reply) {
  if (reply.text == "-0") reply.text = "0";
  for (auto& element : reply.elements) drop_minus_of_zero(element);
}

// Its elements, `step` at a time, in any order.
std::string unordered(const ParsedReply& reply, std::size_t step) {
  std::vector<std::string> groups(reply.elements.size() / step);
  for (std::size_t i = 0; i < reply.elements.size(); ++i)
    groups[i / step] += reply.elements[i].line();
  std::sort(groups.begin(), groups.end());
  std::string all = reply.type + reply.text;
  for (const auto& group : groups) all += ' ' + group;
  return all;
}

// All but the texts of its strings and scores.
std::string shape(const ParsedReply& reply) {
  if (!reply.is_null && (reply.type == '$' || reply.type == ',')) return {reply.type};
  std::string all = reply.type + reply.text;
  for (const auto& element : reply.elements) all += shape(element);
  return all;
}

// Scores are written in more than one way.
std::string plain_score(const std::string& text) {
  std::string out;
  Reply(out, Protocol::resp3).real(std::strtod(text.c_str(), nullptr) + 0.0);
  return out;
}

}  // namespace

Comparison::Comparison(RedisServer& redis, std::uint64_t seed, Protocol protocol, Excused& excused)
    : redis_(redis), protocol_(protocol), excused_(excused), backend_(seed) {
  backend_.other_thread = seed % 2 == 0;
  redis_.call({"FLUSHALL"});
  redis_.call({"HELLO", std::to_string(static_cast<int>(protocol))});
  connect();
}

void Comparison::connect() {
  session_.emplace(host_, [] {});
  backend_.pass(kLongestWatch);
  call({"HELLO", std::to_string(static_cast<int>(protocol_))});
}

std::optional<ParsedReply> Comparison::call_or_block(const Words& words) {
  backend_.time = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  session_->receive(encode(words));
  while (backend_.pending() != 0) {
    backend_.finish_all();
    session_->advance();
  }
  session_->advance();
  std::string bytes;
  for (; !session_->output().empty(); session_->consume_output(session_->output().size())) {
    bytes += session_->output();
  }
  if (bytes.empty() && backend_.watches() != 0) return std::nullopt;
  std::string_view rest = bytes;
  auto reply = ParsedReply::take(rest);
  require(reply && rest.empty(), "Gyre did not give exactly one reply");
  return reply;
}

ParsedReply Comparison::call(const Words& words) {
  return call_or_block(words).value_or(ParsedReply{});
}

void Comparison::run(const Words& words) {
  if (const auto excuse = excuse_before(words); !excuse.empty()) {
    ++excused_[excuse];
    return;
  }
  const auto ours = call_or_block(words);
  if (!ours) return compare_blocked(words);
  for (const auto refusal : kRefusals) {
    if (!ours->is_error() || !ours->text.starts_with(refusal)) continue;
    ++excused_[std::string(refusal)];
    return;
  }
  compare(words, *ours);
  if (ours->is_error()) return;
  if (backend_.submitted % 16 == 0) compare_keys(words);
  if (is_among(words[0], " set setex psetex getex expire pexpire expireat pexpireat ")) {
    align_expiry(words[1]);
  }
}

// Where Redis itself leaves the result open, or is wrong.
std::string Comparison::excuse_before(const Words& words) {
  if (words.size() < 3) return {};
  if (words[0].ends_with("scan") && words[2] != "0" && words[2] != "x") return "a made-up cursor";
  if (words[0].starts_with("sort") && has_word(words, "by") &&
      redis_.call({"TYPE", words[1]}).text == "set") {
    return "a set left unsorted";
  }
  if (words[0] == "lpos" && has_word(words, "-9223372036854775808")) return "a rank of -2^63";
  if (words[0] == "bitfield" && has_word(words, "sat")) {
    for (std::size_t i = 2; i + 3 < words.size(); ++i) {
      if (words[i] == "set" && words[i + 1].starts_with('i') &&
          words[i + 3].starts_with("-92233")) {
        return "an overflow in Redis's saturation";
      }
    }
  }
  if (words[0].find("lex") == std::string::npos && !has_word(words, "bylex")) return {};
  const auto score_at = [&](const char* index) {
    const auto leaves = redis_.call({"ZRANGE", words[1], index, index, "WITHSCORES"}).leaves();
    return leaves.empty() ? "" : leaves.back();
  };
  return score_at("0") == score_at("-1") ? "" : "a range of names over several scores";
}

void Comparison::compare(const Words& words, const ParsedReply& ours) {
  const std::string& name = words[0];
  if (!ours.is_error()) {
    if (name.ends_with("scan")) return compare_scan(words, ours);
    if (is_among(name, " spop srandmember hrandfield zrandmember "))
      return compare_random(words, ours);
  }
  // Redis's SORT fails on an old errno: that of an earlier command, or of unpacking a sorted set
  // with a tiny score. So that is unpacked first, and then a score is parsed.
  if (name.starts_with("sort") && words.size() > 1) {
    redis_.call({"SORT_RO", words[1], "ALPHA", "LIMIT", "0", "0"});
    redis_.call({"ZADD", "absent", "XX", "0.5", "m"});
  }
  auto theirs = redis_.call(words);
  if (theirs.is_error() || ours.is_error()) {
    if (ours.text == "ERR timeout is out of range" && theirs.text == "ERR timeout is negative")
      return;
    // Gyre names the size, where Redis names its setting.
    const std::size_t compared = ours.text.starts_with("ERR string exceeds") ? 40 : 1000;
    return require_same(ours.line().substr(0, compared), theirs.line().substr(0, compared));
  }
  if (name == "object" || name == "memory") {
    return require(ours.type == theirs.type && ours.is_null == theirs.is_null, "another type");
  }
  if (is_among(name, " ttl pttl ") && number_in(theirs) > 0) {
    return require(
        std::abs(number_in(ours) - number_in(theirs)) <= kClockSlackMs / (name == "ttl" ? 1000 : 1),
        "another time to live");
  }
  const bool in_redis_order = is_among(name, " hgetall hkeys hvals smembers ") &&
                              redis_.call({"OBJECT", "ENCODING", words[1]}).text != "hashtable";
  if (!in_redis_order && is_among(name, " hgetall hkeys hvals smembers sinter sunion sdiff ")) {
    const std::size_t step = name == "hgetall" ? 2 : 1;
    return require_same(unordered(ours, step), unordered(theirs, step));
  }
  ParsedReply plain = ours;
  if (name[0] == 'z' || name[1] == 'z') {
    drop_minus_of_zero(plain);
    drop_minus_of_zero(theirs);
  }
  require_same(plain.line(), theirs.line());
}

// Within a transaction, Redis answers null where it would block.
void Comparison::compare_blocked(const Words& words) {
  connect();
  redis_.call({"MULTI"});
  redis_.call(words);
  const auto theirs = redis_.call({"EXEC"});
  if (theirs.elements.empty() || !theirs.elements[0].is_null) require_same("blocks", theirs.line());
}

void Comparison::compare_scan(Words words, const ParsedReply& first) {
  const std::size_t step = words[0] == "sscan" ? 1 : 2;
  const auto whole = [&](ParsedReply reply, const auto& next) {
    std::multiset<std::string> found;
    for (;; reply = next(words)) {
      if (reply.elements.size() != 2) require_same("a step of a scan", reply.line());
      const auto leaves = reply.elements[1].leaves();
      for (std::size_t i = 0; i < leaves.size(); i += step) {
        const std::string& last = leaves[i + step - 1];
        found.insert(leaves[i] + '=' + (words[0] == "zscan" ? plain_score(last) : last));
      }
      words[2] = reply.elements[0].text;
      if (words[2] == "0") return found;
    }
  };
  const auto ours = whole(first, [&](const Words& step_words) { return call(step_words); });
  const auto theirs =
      whole(redis_.call(words), [&](const Words& step_words) { return redis_.call(step_words); });
  // Only Redis may repeat a member.
  require(std::ranges::equal(ours, std::set(theirs.begin(), theirs.end())), "other members");
}

void Comparison::compare_random(const Words& words, const ParsedReply& ours) {
  const std::string& name = words[0];
  Words on_copy = words;
  if (name == "spop") {
    redis_.call({"DEL", on_copy[1] = "copy"});
    redis_.call({"COPY", words[1], "copy"});
  }
  auto theirs = redis_.call(on_copy);
  require_same(shape(ours), shape(theirs));
  if (ours.is_null) return;
  const auto leaves = ours.leaves();
  const std::size_t step = words.size() == 4 ? 2 : 1;
  std::set<std::string> distinct;
  for (std::size_t i = 0; i < leaves.size(); i += step) {
    const bool is_new = distinct.insert(leaves[i]).second;
    require(is_new || words[2].starts_with('-'), "a member came twice");
    const auto* lookup = name == "spop"   ? "SREM"
                         : name[0] == 's' ? "SISMEMBER"
                         : name[0] == 'h' ? "HGET"
                                          : "ZSCORE";
    auto found = redis_.call({lookup, words[1], leaves[i]});
    require(!found.is_null && (found.type != ':' || found.text == "1"), "not a member");
    if (name[0] == 'z') drop_minus_of_zero(found);
    if (step == 2) require_same(leaves[i + 1], found.text);
  }
}

void Comparison::compare_keys(const Words& words) {
  Words question{"COMMAND", "GETKEYS"};
  question.insert(question.end(), words.begin(), words.end());
  require_same(unordered(call(question), 1), unordered(redis_.call(question), 1));
}

// Gives the key one expiry on both sides, and none that is near, so that no later reply depends on
// the moment at which it is asked.
void Comparison::align_expiry(const std::string& key) {
  constexpr std::int64_t kRoundMs = 1'000'000;
  const std::int64_t ours = number_in(call({"PEXPIRETIME", key}));
  const std::int64_t theirs = number_in(redis_.call({"PEXPIRETIME", key}));
  const std::int64_t now = backend_.time.time_since_epoch() / 1ms;
  const std::int64_t later = std::max(ours, theirs);
  if (later < 0) return require(ours == theirs, "only one side has the key");
  Words aligning{"DEL", key};
  if (later > now + 4 * kRoundMs) {
    require(std::min(ours, theirs) >= later - kClockSlackMs, "another expiry");
    aligning = {"PEXPIREAT", key, std::to_string(ours / kRoundMs * kRoundMs - kRoundMs)};
  } else {
    require(ours != -1 && theirs != -1, "only one side has an expiry");
  }
  call(aligning);
  redis_.call(aligning);
}

void Comparison::finish(const Words& keys) {
  for (const auto& key : keys) {
    for (const Words& words : std::vector<Words>{{"get", key},
                                                 {"hgetall", key},
                                                 {"smembers", key},
                                                 {"lrange", key, "0", "-1"},
                                                 {"zrange", key, "0", "-1", "withscores"},
                                                 {"zscan", key, "0", "count", "50"},
                                                 {"pexpiretime", key}}) {
      run(words);
    }
  }
  // Also those that mangled commands made.
  for (const auto& key : redis_.call({"KEYS", "*"}).leaves()) call({"DEL", key});
  require(backend_.incomplete_writes == 0, "a run wrote although it missed a row");
  backend_.clear_all_debris();
  for (const auto& [name, partition] : backend_.partitions) {
    require(!partition.value && partition.rows.empty(), "rows have leaked");
  }
}

}  // namespace gyre
