#include "node/resp/reply.hpp"
#include "node/resp/request_parser.hpp"
#include "tests/catch.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {
namespace {

struct Parsed {
  std::vector<Words> requests;
  std::string error;

  bool operator==(const Parsed&) const = default;
};

// Feeds the stream whole, or else in pieces of random sizes.
Parsed parse(std::string_view stream, Random* cuts = nullptr,
             const RequestLimits& limits = kRequestLimits) {
  RequestParser parser;
  Parsed parsed;
  while (!stream.empty()) {
    auto piece = cuts == nullptr ? stream : stream.substr(0, 1 + cuts->below(7));
    stream.remove_prefix(piece.size());
    while (!piece.empty()) {
      const auto status = parser.parse(piece, limits);
      if (status == RequestParser::Status::incomplete) break;
      if (status != RequestParser::Status::complete) {
        parsed.error = status == RequestParser::Status::http ? "http" : parser.error();
        return parsed;
      }
      const Request request = parser.take();
      auto& words = parsed.requests.emplace_back();
      for (std::size_t i = 0; i < request.size(); ++i) words.emplace_back(request[i]);
    }
  }
  return parsed;
}

Words words_of(std::string_view line) {
  return parse(line).requests.at(0);
}

TEST_CASE("inline requests follow Redis's quoting") {
  CHECK(words_of("  set\tk   v \r\n") == Words{"set", "k", "v"});
  CHECK(words_of("get k\n") == Words{"get", "k"});
  CHECK(words_of(R"(a "b c" "\x41\n\q\"\xZZ" '')"
                 "\n") == Words{"a", "b c", "A\nq\"xZZ", ""});
  CHECK(words_of(R"('it\'s' 'a\n' pre"fix x")"
                 "\n") == Words{"it's", "a\\n", "prefix x"});
  for (const auto* line : {"get \"k\n", "get 'k\n", "get \"k\"x\n", "get \"k\\\n"}) {
    CHECK(parse(line).error == "Protocol error: unbalanced quotes in request");
  }
}

TEST_CASE("empty requests are skipped") {
  CHECK(parse("\r\n\n  \r\n*0\r\n*-1\r\nping\r\n") == Parsed{{{"ping"}}, ""});
}

TEST_CASE("malformed requests name the cause") {
  CHECK(parse("*x\r\n").error == "Protocol error: invalid multibulk length");
  CHECK(parse("*1\n").error == "Protocol error: invalid multibulk length");
  CHECK(parse("*" + std::string(40, '1')).error == "Protocol error: invalid multibulk length");
  CHECK(parse("*1\r\n:1\r\n").error == "Protocol error: expected '$', got ':'");
  CHECK(parse("*1\r\n$-1\r\n").error == "Protocol error: invalid bulk length");
  CHECK(parse("*1\r\n$\r\n").error == "Protocol error: invalid bulk length");
  CHECK(parse("*1\r\n$1\r\nab\r\n").error == "Protocol error: expected CRLF after a bulk string");
}

TEST_CASE("limits are named as soon as a header exceeds them") {
  CHECK(parse("*1048576\r\n$67108864\r\n").error.empty());
  CHECK(parse("*1048577\r\n").error.ends_with("the limit is 1048576 arguments"));
  CHECK(parse("*1\r\n$67108865\r\n").error.ends_with("the limit for a value is 64 MiB"));
  CHECK(parse(std::string(64 * kKiB + 1, 'a')).error.ends_with("the limit is 64 KiB"));
  CHECK(parse("*3\r\n$1\r\na\r\n" + bulk(std::string(kMaxValueBytes, 'v')) + "$67108864\r\n")
            .error.ends_with("too big request: the limit is 128 MiB"));

  const auto& strict = kUnauthenticatedLimits;
  CHECK(parse("*11\r\n", nullptr, strict).error.ends_with("10 arguments before AUTH"));
  CHECK(parse(repeat("a ", 11) + "\n", nullptr, strict).error.ends_with("before AUTH"));
  CHECK(parse("*1\r\n$16385\r\n", nullptr, strict).error.ends_with("16 KiB before AUTH"));
}

TEST_CASE("HTTP is told from commands that mention it") {
  for (const auto* line : {"POST / HTTP/1.1\r\n", "GET /x HTTP/1.0\n", "SET /k HTTP/1.1\r\n",
                           "PRI * HTTP/2.0\r\n", "Host: a\r\n", "hOST:a\r\n"}) {
    CHECK(parse(line) == Parsed{{}, "http"});
  }
  CHECK(words_of("SET k \"HTTP/1.1\"\r\n").back() == "HTTP/1.1");
  CHECK(words_of(encode({"SET", "Host:", "HTTP/1.1"})).back() == "HTTP/1.1");
}

TEST_CASE("where a stream is cut never changes how it is read") {
  constexpr std::string_view kAlphabet = "*$\r\n-012 a\"'\\x";
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Parsed expected;
    std::string stream;
    for (int i = 0; i < 5; ++i) {
      auto& words = expected.requests.emplace_back(1 + random.below(8));
      for (auto& word : words) {
        for (auto left = random.below(12); left > 0; --left) word += random.pick(kAlphabet);
      }
      stream += encode(words) + "get \"a b\"\r\n";
      expected.requests.push_back({"get", "a b"});
    }
    REQUIRE(parse(stream, &random) == expected);

    for (int i = 0; i < 3; ++i) random.pick(stream) = random.pick(kAlphabet);
    REQUIRE(parse(stream, &random) == parse(stream));
  }
}

TEST_CASE("integers have one spelling") {
  CHECK(parse_integer("0") == 0);
  CHECK(parse_integer("-9223372036854775808") == INT64_MIN);
  for (const auto* text : {"", "-", "+1", "01", "-0", " 1", "1 ", "1.0", "9223372036854775808"}) {
    CHECK_FALSE(parse_integer(text));
  }
}

TEST_CASE("replies take the shapes of their protocol") {
  const auto written = [](Protocol protocol) {
    std::string out;
    Reply reply(out, protocol);
    reply.map(1);
    reply.set(2);
    reply.null();
    reply.text("hi");
    reply.integer(INT64_MIN);
    return out;
  };
  CHECK(written(Protocol::resp2) == "*2\r\n*2\r\n$-1\r\n$2\r\nhi\r\n:-9223372036854775808\r\n");
  CHECK(written(Protocol::resp3) == "%1\r\n~2\r\n_\r\n=6\r\ntxt:hi\r\n:-9223372036854775808\r\n");
}

TEST_CASE("an error stays one printable line") {
  CHECK(error_reply("ERR a\r\n+OK\x1b[2J") == "-ERR a  +OK\\x1b[2J\r\n");
}

}  // namespace
}  // namespace gyre
