#include "node/commands/command.hpp"
#include "node/commands/keys.hpp"
#include "node/commands/row_names.hpp"
#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

// Each step is an inline command and its reply.
void expect(TestClient& client,
            std::initializer_list<std::pair<const char*, std::string_view>> steps) {
  for (const auto& [command, reply] : steps) {
    CAPTURE(command);
    CHECK(client(command) == std::string(reply));
  }
}

constexpr std::string_view kSyntax = "-ERR syntax error";
constexpr std::string_view kNotInteger = "-ERR value is not an integer or out of range";

TEST_CASE("SET and its relatives") {
  TestClient client;
  expect(client, {{"SET k a XX", "$-1"},
                  {"set k a nx", "+OK"},
                  {"SET k b NX GET", "$1 a"},
                  {"SET k b XX GET EX 10", "$1 a"},
                  {"SET k c KEEPTTL", "+OK"},
                  {"PTTL k", ":10000"},
                  {"GETSET k d", "$1 c"},
                  {"TTL k", ":-1"},
                  {"SETNX k e", ":0"},
                  {"GETEX k PX 1500", "$1 d"},
                  {"TTL k", ":2"},
                  {"GETEX k PERSIST", "$1 d"},
                  {"TTL k", ":-1"},
                  {"GETDEL k", "$1 d"},
                  {"TYPE k", "+none"},
                  {"APPEND k ''", ":0"},
                  {"TYPE k", "+string"},
                  {"SETEX k 5 v", "+OK"},
                  {"APPEND k w", ":2"},
                  {"EXPIRETIME k", ":1700000005"},
                  {"SET k v PXAT 1", "+OK"},
                  {"EXISTS k", ":0"},
                  {"SET k v NX XX", kSyntax},
                  {"SET k v EX 1 PX 1", kSyntax},
                  {"SET k v EX 1 KEEPTTL", kSyntax},
                  {"SET k v EX", kSyntax},
                  {"SET k v PERSIST", kSyntax},
                  {"GETEX k NX", kSyntax},
                  {"SET k v EX x", kNotInteger},
                  {"PSETEX k 0 v", "-ERR invalid expire time in 'psetex' command"},
                  {"SET k v PX 9223372036854775807", "-ERR invalid expire time in 'set' command"},
                  {"MSET a 1 b", "-ERR wrong number of arguments for 'mset' command"},
                  {"NOPE a b", "-ERR unknown command 'NOPE', with args beginning with: 'a' 'b' "}});
}

TEST_CASE("counters") {
  TestClient client;
  expect(client, {{"DECR n", ":-1"},
                  {"EXPIRE n 9", ":1"},
                  {"INCRBY n 11", ":10"},
                  {"INCRBYFLOAT n 0.1", "$4 10.1"},
                  {"TTL n", ":9"},
                  {"INCR n", kNotInteger},
                  {"INCRBYFLOAT n 4.9e0", "$2 15"},
                  {"INCRBYFLOAT n nan", "-ERR value is not a valid float"},
                  {"INCRBYFLOAT n inf", "-ERR increment would produce NaN or Infinity"},
                  {"INCRBY n 9223372036854775807", "-ERR increment or decrement would overflow"},
                  {"DECRBY n -9223372036854775808", "-ERR decrement would overflow"},
                  {"DECRBY n 5", ":10"},
                  {"INCRBYFLOAT tiny -1e-30", "$1 0"}});
}

TEST_CASE("EXPIRE's conditions") {
  TestClient client;
  expect(client,
         {{"EXPIRE k 5", ":0"},
          {"SET k v", "+OK"},
          {"EXPIRE k 5 XX", ":0"},
          {"EXPIRE k 5 GT", ":0"},
          {"EXPIRE k 5 LT", ":1"},
          {"EXPIRE k 9 NX", ":0"},
          {"EXPIRE k 5 GT", ":0"},
          {"PEXPIRE k 5001 XX GT", ":1"},
          {"PEXPIRETIME k", ":1700000005001"},
          {"PEXPIREAT k 9223372036854775807", ":1"},
          {"EXPIRETIME k", ":9223372036854776"},
          {"PERSIST k", ":1"},
          {"PERSIST k", ":0"},
          {"EXPIRE k 1 GT LT", "-ERR GT and LT options at the same time are not compatible"},
          {"EXPIRE k 1 SOON", "-ERR Unsupported option SOON"},
          {"EXPIREAT k 0", ":1"},
          {"TTL k", ":-2"}});
}

TEST_CASE("whatever meets an expired key deletes it, chunks and all") {
  for (const std::string command : {"GET", "EXISTS", "TTL", "STRLEN", "DEL", "PERSIST"}) {
    TestClient client;
    client.call({"SET", "{t}k", pattern(100 * kKiB), "PX", "10"});
    client.backend.time += 10ms;
    CHECK(client("PTTL {t}k") == ":0");
    client.backend.time += 1ms;
    CHECK(client(command + " {t}k") == client(command + " absent"));
    CHECK(client.backend.partition("t").rows.empty());
  }
}

TEST_CASE("a command that changes nothing writes nothing") {
  TestClient client;
  client("SET k 1");
  client("SET e 1 EX 5");
  client.backend.writes = 0;
  for (const auto* command :
       {"SET k 2 NX", "SET x 2 XX", "SETNX k 2", "GETEX k", "GETEX k PERSIST", "PERSIST k",
        "EXPIRE e 5", "EXPIRE x 5", "DEL x {x}y", "GETDEL x", "APPEND k ''", "INCRBY k 0",
        "INCRBY k x", "SET x 1 PXAT 1", "MGET k x"}) {
    client(command);
    CAPTURE(command);
    CHECK(client.backend.writes == 0);
  }
}

TEST_CASE("a lone small key is its head, and a tagged key is a row") {
  TestClient client;
  client("MSET t head {t}a row");
  const auto& partition = client.backend.partition("t");
  CHECK(client.backend.submitted == 1);
  CHECK(client.backend.fetches == 0);
  CHECK(partition.value == "\x20head");
  REQUIRE(partition.rows.size() == 1);
  CHECK(is_key_row(partition.rows.begin()->first));
  CHECK(partition.rows.begin()->first.substr(9) == "{t}a");
}

TEST_CASE("a large value costs only the chunks that a command needs") {
  TestClient client;
  auto& backend = client.backend;
  const std::string value = pattern(3 * kChunkBytes + 5);
  client.call({"SET", "k", value});
  REQUIRE(backend.partition("k").rows.size() == 4);
  CHECK_FALSE(is_key_row(backend.partition("k").rows.begin()->first));

  for (const auto* command : {"STRLEN k", "TTL k", "EXPIRE k 9", "TYPE k", "EXISTS k", "INCR k"}) {
    client(command);
  }
  CHECK(backend.rows_read == 0);

  backend.writes = 0;
  client("APPEND k tail");
  CHECK(backend.rows_read == 1);
  CHECK(backend.writes == 2);

  backend.fetches = 0;
  CHECK((client.call({"GET", "k"}) == bulk(value + "tail")));
  CHECK(backend.fetches == 1);

  client("SET k small");
  CHECK(backend.partition("k").rows.empty());
}

TEST_CASE("keys and values stop at their limits") {
  TestClient client;
  CHECK(client.call({"SET", std::string(kMaxKeyBytes, 'k'), "v"}) == "+OK\r\n");
  CHECK(client.call({"MSET", "a", "1", std::string(kMaxKeyBytes + 1, 'k'), "v"}) ==
        "-ERR too big key: the limit is 64 KiB\r\n");
  CHECK(client("EXISTS a") == ":0");
  CHECK(client.call({"SET", "k", std::string(kMaxValueBytes, 'v')}) == "+OK\r\n");
  CHECK(client("APPEND k v") == "-ERR string exceeds maximum allowed size (64 MiB)");
}

TEST_CASE("an undecodable key is an error, and nothing changes") {
  TestClient client;
  client("MSET t value {t}a 1");
  auto& partition = client.backend.partition("t");
  const std::string good = partition.value.value_or("");
  const std::string cut_expiry = "\x30\x01\x02";
  const std::string too_small_for_chunks("\x28\0\0\0\x05", 5);
  client.backend.writes = 0;
  for (const auto& bad :
       {std::string(), cut_expiry, too_small_for_chunks, "\x7f" + good.substr(1)}) {
    partition.value = bad;
    for (const auto* command : {"GET t", "SET t v", "TTL t", "DEL {t}a t", "MGET {t}a t other"}) {
      CHECK(client(command).starts_with("-ERR a stored value is damaged"));
    }
  }
  CHECK(client.backend.writes == 0);

  client.call({"SET", "big", pattern(kChunkBytes + 1)});
  auto& chunks = client.backend.partition("big").rows;
  chunks.erase(std::prev(chunks.end()));
  for (const auto* command : {"GETDEL big", "APPEND big x", "GET big"}) {
    CHECK(client(command).starts_with("-ERR a stored value is damaged"));
  }
}

TEST_CASE("connection commands") {
  TestClient client;
  CHECK(client("HELLO 3 SETNAME me").starts_with("%7 $6 server $4 gyre"));
  expect(client, {{"GET k", "_"},
                  {"MGET a b", "*2 _ _"},
                  {"HELLO 4", "-NOPROTO unsupported protocol version"},
                  {"CLIENT GETNAME", "$2 me"},
                  {"CLIENT ID", ":1"},
                  {"CLIENT SETINFO lib-name x", "+OK"},
                  {"CLIENT REPLY OFF", "-ERR unknown subcommand 'REPLY'. Try CLIENT HELP."},
                  {"CLIENT ID 1", "-ERR wrong number of arguments for 'client|id' command"},
                  {"CONFIG GET SAVE append*ly no", "%2 $10 appendonly $3 yes $4 save $0 "},
                  {"CONFIG GET databases", "%1 $9 databases $2 16"},
                  {"INFO persistence", "=30 txt:# Persistence loading:0 "},
                  {"SELECT 16", "-ERR DB index is out of range"},
                  {"SELECT 1", "+OK"},
                  {"SET k v", "+OK"},
                  {"RESET", "+RESET"},
                  {"GET k", "$-1"},
                  {"PING", "+PONG"},
                  {"ECHO hi", "$2 hi"},
                  {"QUIT\r\nSET k v", "+OK"}});
  CHECK(client.session.should_close());
  CHECK_FALSE(client.backend.partition("k").value);
}

TEST_CASE("COMMAND describes the table") {
  TestClient client;
  expect(client,
         {{"COMMAND INFO mset no", "*2 *10 $4 mset :-3 *1 +write :1 :-1 :2 *0 *0 *0 *0 $-1"},
          {"COMMAND DOCS get no", "*2 $3 get *4 $7 summary $14 Reads a value. $5 group $6 string"},
          {"COMMAND GETKEYS mset a 1 b 2", "*2 $1 a $1 b"},
          {"COMMAND GETKEYS set a 1 nx", "*1 $1 a"},
          {"COMMAND GETKEYS ping", "-ERR The command has no key arguments"}});
  CHECK(client("COMMAND").starts_with("*" + client("COMMAND COUNT").substr(1) + " *10"));
}

TEST_CASE("every command answers once, whatever its arguments") {
  const Words pool = {"",   "k",    "{k}a", "0",    "1",    "-1",   "3",     "9223372036854775807",
                      "EX", "NX",   "GET",  "AUTH", "INFO", "DOCS", "HELP",  "GETKEYS",
                      "ID", "mset", "*",    "a|b",  "\r\n", "PXAT", "1e400", "SETNAME"};
  Random random(7);
  for (const auto& group : command_table()) {
    for (const auto& command : group.commands) {
      if (command.has(kAdmin) || command.has(kBlocks) || command.name == "quit") continue;
      TestClient client;
      for (int i = 0; i < 100; ++i) {
        Words words{std::string(command.name)};
        for (auto left = random.below(6); left > 0; --left) words.push_back(random.pick(pool));
        const std::string reply = client.call(words);
        CAPTURE(words, reply);
        std::string_view rest = reply;
        std::int64_t owed = 1;
        for (; owed > 0 && !rest.empty(); --owed) {
          if (rest[0] == '*' || rest[0] == '~') owed += std::max(0L, leading_number(rest));
          if (rest[0] == '%') owed += 2 * leading_number(rest);
          take_element(rest);
        }
        REQUIRE((owed == 0 && rest.empty()));
      }
    }
  }
}

TEST_CASE("nothing runs before AUTH") {
  TestClient client("secret");
  constexpr std::string_view kWrong =
      "-WRONGPASS invalid username-password pair or user is disabled.";
  constexpr std::string_view kNoAuth = "-NOAUTH Authentication required.";
  expect(client, {{"SET k v", kNoAuth},
                  {"GYRE.ADMIN status", kNoAuth},
                  {"AUTH secre", kWrong},
                  {"AUTH root secret", kWrong},
                  {"HELLO 3 AUTH default secrets", kWrong},
                  {"PING", kNoAuth}});
  CHECK(client("HELLO 3").starts_with("-NOAUTH HELLO must"));
  CHECK(client.backend.submitted == 0);

  // The limits rise for the very next request, even within one read.
  CHECK(client.exchange("AUTH secret\r\n" + encode({"SET", "k", pattern(20 * kKiB)})) ==
        "+OK\r\n+OK\r\n");
  expect(client, {{"RESET", "+RESET"}, {"GET k", kNoAuth}});
  CHECK(client("HELLO 2 AUTH default secret").starts_with("*14"));
  CHECK(client("EXISTS k") == ":1");
}

TEST_CASE("no command of a transaction runs") {
  TestClient client;
  CHECK(client("MULTI").starts_with("-ERR MULTI is not supported"));
  CHECK(client("INCR n").starts_with("-ERR not run"));
  CHECK(client("SELECT 1").starts_with("-ERR not run"));
  CHECK(client("EXEC").starts_with("-EXECABORT"));
  expect(client, {{"INCR n", ":1"}, {"EXEC", "-ERR EXEC without MULTI"}});
  client("MULTI");
  expect(client, {{"DISCARD", "+OK"}, {"INCR n", ":2"}});
}

}  // namespace
}  // namespace gyre
