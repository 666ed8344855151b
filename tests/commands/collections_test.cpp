#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "node/commands/keys.hpp"
#include "tests/catch.hpp"
#include "tests/commands/parsed_reply.hpp"
#include "tests/commands/small_pages.hpp"
#include "tests/commands/test_client.hpp"

// What commands reply is compared with Redis in tests/differential. These are about the rows.
namespace gyre {
namespace {

struct Cost {
  std::size_t fetches;
  std::size_t rows_read;
  std::size_t writes;
};

struct Collections : TestClient {
  Words ask(const Words& words) { return ParsedReply::of(call(words)).leaves(); }
  std::size_t rows() { return backend.partition("k").rows.size(); }

  Cost cost(const std::string& line) {
    backend.fetches = backend.rows_read = backend.writes = 0;
    CAPTURE(line);
    CHECK_FALSE((*this)(line).starts_with('-'));
    return {backend.fetches, backend.rows_read, backend.writes};
  }

  // Member i is "m" and i, after the score i or before the value i.
  void fill(const std::string& command, std::size_t count) {
    Words words;
    for (std::size_t i = 0; i < count; ++i) {
      if (words.empty()) words = {command, "k"};
      if (command == "ZADD") words.push_back(std::to_string(i));
      words.push_back("m" + std::to_string(i));
      if (command == "HSET") words.push_back(std::to_string(i));
      if (i + 1 == count || words.size() + 2 > kMaxArguments) {
        REQUIRE(call(std::exchange(words, {})).starts_with(':'));
      }
    }
  }

  void check_nothing_leaks() {
    call({"DEL", "k"});
    backend.clear_all_debris();
    CHECK(rows() == 0);
    CHECK(backend.incomplete_writes == 0);
  }
};

std::string random_element(Random& random) {
  const std::size_t size = random.chance(0.002) ? kChunkBytes + 1 : random.chance(0.1) ? 150 : 3;
  return pattern(size, random.below(100));
}

TEST_CASE_METHOD(Collections, "a list is a deque, and leaks no row") {
  const std::uint64_t seed = GENERATE(1, 2, 3);
  const SmallPages pages(40 << seed);
  Random random(seed);
  std::deque<std::string> model;
  for (int step = 0; step < 500; ++step) {
    const std::size_t index = random.below(model.size() + 1);
    const auto place = model.begin() + static_cast<int>(index);
    if (const auto choice = random.below(20); choice < 8 || index == model.size()) {
      Words words{choice % 2 == 0 ? "LPUSH" : "RPUSH", "k"};
      for (auto left = 1 + random.below(30); left > 0; --left) {
        const auto& element = words.emplace_back(random_element(random));
        choice % 2 == 0 ? model.push_front(element) : model.push_back(element);
      }
      call(words);
    } else if (choice < 11) {
      call({"LSET", "k", std::to_string(index), *place = random_element(random)});
    } else if (choice < 14) {
      const std::string element = random_element(random);
      call({"LINSERT", "k", "BEFORE", *place, element});
      model.insert(std::find(model.begin(), model.end(), *place), element);
    } else if (choice < 19) {
      const std::string element = *place;
      call({"LREM", "k", "0", element});
      std::erase(model, element);
    } else {
      call({"LTRIM", "k", std::to_string(index / 4), std::to_string(index)});
      model = {model.begin() + static_cast<int>(index / 4), place + 1};
    }
    if (step % 10 != 0) continue;
    REQUIRE((ask({"LRANGE", "k", "0", "-1"}) == Words(model.begin(), model.end())));
    if (random.chance(0.5)) backend.clear_all_debris();
  }
  check_nothing_leaks();
}

TEST_CASE_METHOD(Collections, "a sorted set is a map in order, and leaks no row") {
  const std::uint64_t seed = GENERATE(1, 2, 3);
  const SmallPages pages(40 << seed);
  Random random(seed);
  std::map<std::string, std::uint64_t> model;
  for (int step = 0; step < 300; ++step) {
    // It grows and shrinks in turn.
    const bool adds = random.chance(step / 75 % 2 == 0 ? 0.8 : 0.1);
    Words words{adds ? "ZADD" : "ZREM", "k"};
    for (auto left = 1 + random.below(adds ? 20 : 60); left > 0; --left) {
      const std::string member = std::to_string(random.below(700));
      adds ? words.push_back(std::to_string(model[member] = random.below(200)))
           : void(model.erase(member));
      words.push_back(member);
    }
    call(words);
    if (step % 10 != 0) continue;
    const std::uint64_t least = random.below(200);
    const std::uint64_t most = least + random.below(random.chance(0.2) ? 200 : 10);
    call({"ZREMRANGEBYSCORE", "k", std::to_string(least), std::to_string(most)});
    std::erase_if(model,
                  [&](auto& entry) { return entry.second >= least && entry.second <= most; });

    std::set<std::pair<std::uint64_t, std::string>> ranked;
    for (const auto& [member, score] : model) ranked.emplace(score, member);
    Words expected;
    for (const auto& [score, member] : ranked) expected.push_back(member);
    REQUIRE(ask({"ZRANGE", "k", "0", "-1"}) == expected);
    for (std::size_t rank = 0; rank < expected.size(); rank += 17) {
      REQUIRE(ask({"ZRANK", "k", expected[rank]}) == Words{std::to_string(rank)});
    }
  }
  check_nothing_leaks();
}

TEST_CASE_METHOD(Collections, "a small collection needs no row") {
  fill(GENERATE("HSET", "SADD", "ZADD", "RPUSH"), 40);
  CHECK(rows() == 0);
  CHECK(ask({"OBJECT", "ENCODING", "k"}) == Words{"listpack"});
}

void check_costs_in_sorted_set(Collections& client, std::size_t members, std::size_t levels) {
  client.fill("ZADD", members);
  const std::size_t full_rows = client.rows();
  for (const bool thinned : {false, true}) {
    CAPTURE(thinned);
    CHECK(client.cost("ZCARD k").rows_read == 0);
    CHECK(client.cost("ZSCORE k m500").rows_read <= levels);
    CHECK(client.cost("ZRANK k m500").rows_read <= 2 * levels);
    for (const auto* page : {"ZREVRANGE k 0 49", "ZRANGE k -inf +inf BYSCORE LIMIT 0 50"}) {
      const Cost cost = client.cost(page);
      CHECK(cost.fetches <= levels);
      CHECK(cost.rows_read <= levels + 2);
    }
    const Cost added = client.cost(thinned ? "ZADD k 1e9 newer" : "ZADD k 1e8 new");
    CHECK(added.fetches <= levels);
    CHECK(added.writes <= 2 * levels + 3);

    Words removal{"ZREM", "k"};
    for (std::size_t i = 0; i < members && !thinned; ++i) {
      if (i % 10 != 0) removal.push_back("m" + std::to_string(i));
    }
    client.call(removal);
  }
  CHECK(client.rows() < full_rows / 3);
}

TEST_CASE_METHOD(Collections,
                 "commands on a large sorted set read a few rows, also when most is deleted") {
  check_costs_in_sorted_set(*this, 30'000, 2);
}

TEST_CASE_METHOD(Collections, "likewise with a million members", "[.acceptance]") {
  check_costs_in_sorted_set(*this, 1'000'000, 3);
}

TEST_CASE_METHOD(Collections, "a command fetches each level of pages at once") {
  fill("HSET", 20'000);
  std::string fields;
  for (int i = 0; i < 300; ++i) fields += " m" + std::to_string(i);
  CHECK(cost("HMGET k" + fields).fetches == 2);
  CHECK(cost("HSET k" + fields).fetches == 2);
  CHECK(cost("HGETALL k").fetches == 2);
  CHECK(cost("HRANDFIELD k 300").fetches == 2);
  CHECK(cost("HDEL k" + fields).fetches <= 3);
}

TEST_CASE_METHOD(Collections,
                 "dropping much of a collection is immediate, and is cleared in steps") {
  const SmallPages pages(128);
  const auto [filler, line] =
      GENERATE(table<std::string, std::string>({{"SADD", "DEL k"},
                                                {"HSET", "SET k v"},
                                                {"SADD", "PEXPIREAT k 1"},
                                                {"RPUSH", "LTRIM k 6000 6002"},
                                                {"ZADD", "ZREMRANGEBYRANK k 0 -4"}}));
  fill(filler, 12'000);
  const Cost dropped = cost(line);
  CHECK(dropped.rows_read < 12);
  CHECK(dropped.writes < 12);
  CHECK(backend.clear_all_debris() > 2);
  CHECK(rows() <= 3);
  check_nothing_leaks();
}

TEST_CASE_METHOD(Collections, "RENAME moves only the entry") {
  fill("SADD", 2000);
  CHECK(cost("RENAME k {k}2").writes == 2);
  CHECK(ask({"SISMEMBER", "{k}2", "m7"}) == Words{"1"});
}

TEST_CASE_METHOD(Collections, "a scan returns each lasting member once while others come and go") {
  const SmallPages pages(128);
  fill("SADD", 1000);
  std::multiset<std::string> seen;
  std::string cursor = "0";
  for (int step = 0; step == 0 || cursor != "0"; ++step) {
    const Words reply = ask({"SSCAN", "k", cursor, "MATCH", "m*"});
    cursor = reply.at(0);
    seen.insert(reply.begin() + 1, reply.end());
    call({"SADD", "k", "a" + std::to_string(step), "b" + std::to_string(step)});
    call({"SREM", "k", "a" + std::to_string(step / 2)});
  }
  CHECK(seen.size() == 1000);
  CHECK(std::set(seen.begin(), seen.end()).size() == 1000);
}

TEST_CASE_METHOD(Collections, "a lost or damaged page is an error, and nothing changes") {
  fill("ZADD", 500);
  auto& stored = backend.partition("k").rows;
  const bool lost = GENERATE(false, true);
  for (auto& [name, page] : stored) page.pop_back();
  if (lost) stored.clear();
  backend.writes = 0;
  for (const auto* line : {"ZADD k 1 a", "ZREM k m1", "ZRANGE k 0 -1", "ZPOPMIN k", "COPY k {k}2",
                           "ZREMRANGEBYSCORE k 5 9", "ZUNIONSTORE {k}2 1 k", "ZSCAN k 0"}) {
    CAPTURE(line);
    CHECK((*this)(line).starts_with("-ERR a stored value is damaged"));
  }
  CHECK(backend.writes == 0);
  check_nothing_leaks();
}

TEST_CASE_METHOD(Collections, "members and replies stop at their limits") {
  const std::string longest(kMaxMemberBytes, 'm');
  CHECK(call({"ZADD", "k", "1", longest}) == ":1\r\n");
  CHECK(call({"ZADD", "k", "1", "a", "2", longest + "m"}) ==
        "-ERR too big field or member: the limit is 64 KiB\r\n");
  CHECK(ask({"ZCARD", "k"}) == Words{"1"});
  for (const auto* count : {"-9223372036854775807", "-100000000", "-3000"}) {
    CHECK(call({"ZRANDMEMBER", "k", count}).starts_with("-ERR too big reply"));
  }
  CHECK(call({"ZSCAN", "k", "0", "MATCH", longest}).starts_with("-ERR too big pattern"));
  call({"HSET", "h", "f", pattern(kMiB)});
  Words words(200, "f");
  words[0] = "HMGET";
  words[1] = "h";
  backend.rows_read = 0;
  CHECK(call(words).starts_with("-ERR too big reply"));
  CHECK(backend.rows_read == 0);
}

TEST_CASE_METHOD(Collections, "a pop that is refused memory runs again, and takes effect once") {
  fill("RPUSH", 9000);
  backend.other_thread = true;
  backend.submitted = 0;
  const auto replies = exchange("LPOP k 6000\r\nLLEN k\r\n");
  CHECK(backend.submitted > 2);
  CHECK(replies.starts_with("*6000\r\n$2\r\nm0\r\n"));
  CHECK(replies.ends_with("m5999\r\n:3000\r\n"));
}

TEST_CASE_METHOD(Collections, "parts of a large string cost only their chunks") {
  call({"SET", "k", pattern(20 * kChunkBytes)});
  for (const auto* line : {"GETRANGE k 70000 70010", "GETBIT k 5000000", "BITCOUNT k -9 -1",
                           "BITPOS k 1", "BITFIELD_RO k GET u8 #70000"}) {
    CHECK(cost(line).rows_read == 1);
  }
  for (const auto* line : {"SETRANGE k 70000 x", "SETBIT k 5000000 1", "BITFIELD k SET u8 0 0"}) {
    const Cost changed = cost(line);
    CHECK(changed.rows_read == 1);
    CHECK(changed.writes == 2);
  }
}

TEST_CASE_METHOD(Collections, "a command that must be atomic refuses keys of several partitions") {
  for (const auto* line :
       {"RENAME a b", "COPY a b", "LMOVE a b LEFT LEFT", "BRPOPLPUSH a b 0", "SMOVE a b m",
        "LCS a b", "MSETNX a 1 b 1", "SINTER a b", "SUNIONSTORE a b", "ZUNIONSTORE a 1 b",
        "ZDIFF 2 a b", "LMPOP 2 a b LEFT", "BITOP OR a b", "SORT a STORE b",
        "ZRANGESTORE a b 0 1"}) {
    CAPTURE(line);
    CHECK((*this)(line).starts_with("-CROSSSLOT"));
  }
  CHECK(backend.submitted == 0);
}

}  // namespace
}  // namespace gyre
