#include <fmt/format.h>

#include <array>

#include "node/commands/command.hpp"
#include "node/commands/keys.hpp"
#include "node/resp/request_parser.hpp"
#include "ring/support/invariant.hpp"
#include "tests/commands/test_client.hpp"
#include "tests/fuzz/target.hpp"

// Bytes from a client. The first says whether it needs a password, and the second where the rest is
// cut into reads.
namespace gyre::fuzz {
namespace {

using Pieces = std::vector<std::string_view>;
using Status = RequestParser::Status;

constexpr auto kPassword = "k";

struct Stream {
  explicit Stream(std::string_view input) : needs_password(take_byte(input) % 2 == 1) {
    const unsigned spacing = take_byte(input);
    whole = {input};
    // A long input gets longer pieces, or it would take most of the fuzzer's time.
    const std::size_t least = 1 + input.size() / 1024;
    while (!input.empty()) {
      cut.push_back(input.substr(0, least + (spacing == 0 ? 0 : cut.size() * 37 % (spacing + 1))));
      input.remove_prefix(cut.back().size());
    }
  }

  bool needs_password;
  Pieces whole;
  Pieces cut;
};

struct Parsed {
  std::vector<Words> requests;
  Status end = Status::incomplete;
  std::string error;

  bool operator==(const Parsed&) const = default;
};

Words words_within(const RequestLimits& limits, const Request& request) {
  INVARIANT(!request.empty() && request.size() <= limits.arguments);
  Words words(request.size());
  for (std::size_t i = 0; i < request.size(); ++i) {
    words[i] = request[i];
    INVARIANT(words[i].size() <= limits.argument_bytes);
  }
  return words;
}

Parsed parse(const Pieces& pieces, const RequestLimits& limits) {
  RequestParser parser;
  Parsed parsed;
  for (const std::string_view piece : pieces) {
    // A copy, so that reading beyond a piece or keeping a view of it shows.
    const std::vector<char> buffer(piece.begin(), piece.end());
    for (std::string_view rest(buffer.data(), buffer.size()); !rest.empty();) {
      const Status status = parser.parse(rest, limits);
      if (status == Status::complete) {
        parsed.requests.push_back(words_within(limits, parser.take()));
      } else if (status == Status::incomplete) {
        INVARIANT(rest.empty());
      } else {
        INVARIANT(status == Status::http || !parser.error().empty());
        return {std::move(parsed.requests), status, parser.error()};
      }
    }
  }
  return parsed;
}

bool run_parser(std::string_view input) {
  const Stream stream(input);
  const RequestLimits& limits = stream.needs_password ? kUnauthenticatedLimits : kRequestLimits;
  const Parsed parsed = parse(stream.whole, limits);
  INVARIANT(parse(stream.cut, limits) == parsed);

  std::string canonical;
  for (const Words& request : parsed.requests) canonical += encode(request);
  INVARIANT(parse({canonical}, limits) == Parsed{parsed.requests});
  return parsed.end == Status::incomplete;
}

// Consumes one reply, and aborts unless it is whole and well framed.
void skip_reply(std::string_view& output) {
  const std::size_t end = output.find_first_of("\r\n");
  INVARIANT(end != std::string_view::npos && output.substr(end).starts_with("\r\n"));
  const char type = output.front();
  const auto number = parse_integer(output.substr(1, end - 1));
  output.remove_prefix(end + 2);
  if (type == '+' || type == '-' || type == '_' || type == ',') return;
  INVARIANT(number.has_value());
  const std::int64_t count = number.value_or(0);
  if (type == ':' || count == -1) return;
  if (type == '$' || type == '=') {
    INVARIANT(count <= std::ssize(output) && output.substr(count).starts_with("\r\n"));
    return output.remove_prefix(count + 2);
  }
  INVARIANT(type == '*' || type == '~' || type == '%');
  for (auto left = type == '%' ? 2 * count : count; left > 0; --left) skip_reply(output);
}

// All that a new session answers. `seed` decides how its backend orders and repeats operations.
std::string converse(const Pieces& pieces, bool needs_password, std::uint64_t seed) {
  TestClient client(needs_password ? std::optional(kPassword) : std::nullopt, seed);
  std::string output;
  const auto read_all = [&] {
    for (output += client.read_all(); client.backend.admin_done; output += client.read_all()) {
      std::exchange(client.backend.admin_done, nullptr)({true, "{}"});
    }
  };
  for (const std::string_view piece : pieces) {
    if (!client.session.wants_input()) read_all();
    client.session.receive(piece);
  }
  client.session.end_input();
  client.session.advance();
  read_all();
  INVARIANT(client.session.should_close());
  return output;
}

// Those that tell how much memory the session holds depend on how its input came, and are blank.
std::vector<std::string_view> comparable_replies(std::string_view output) {
  std::vector<std::string_view> replies;
  while (!output.empty()) {
    auto reply = output;
    skip_reply(output);
    reply.remove_suffix(output.size());
    replies.push_back(reply.find("mem_clients_normal:") == std::string_view::npos ? reply : "");
  }
  return replies;
}

bool run_session(std::string_view input) {
  const Stream stream(input);
  const std::string output = converse(stream.whole, stream.needs_password, 1);
  INVARIANT(comparable_replies(converse(stream.cut, stream.needs_password, 2)) ==
            comparable_replies(output));
  return output.find("-ERR Protocol error") == std::string::npos;
}

std::string random_argument(Random& random) {
  static constexpr std::array kKeys{"k", "j", "{k}a", "{k}b"};
  static constexpr std::array kNumbers{
      "0", "1", "2", "3", "-1", "100", "1.5e3", "1700000001", "9223372036854775807"};
  static constexpr std::array kOptions{"NX",   "XX",      "GT",      "LT",   "GET",
                                       "EX",   "PX",      "EXAT",    "PXAT", "KEEPTTL",
                                       "AUTH", "SETNAME", "PERSIST", "*",    "default"};
  if (random.chance(0.4)) return random.pick(kKeys);
  return random.chance(0.5) ? random.pick(kNumbers) : random.pick(kOptions);
}

// Drawn from the command table, so new commands are covered as they come.
Words random_command(Random& random) {
  const auto groups = command_table();
  const Command* command = &random.pick(random.pick(groups).commands);
  Words words{std::string(command->name)};
  if (!command->subcommands.empty()) {
    command = &random.pick(command->subcommands);
    words.emplace_back(command->name.substr(words[0].size() + 1));
  }
  if (command->keys.first == 1) words.emplace_back(random.chance(0.5) ? "k" : "{k}a");
  const std::size_t count = command->arity > 0 ? command->arity : random.below(4) - command->arity;
  while (words.size() < count) words.push_back(random_argument(random));
  return words;
}

std::string make_stream(Random& random) {
  const bool needs_password = random.chance(0.2);
  std::string input{static_cast<char>(needs_password), static_cast<char>(random.below(32))};
  if (needs_password && random.chance(0.7)) input += encode({"AUTH", kPassword});
  if (!needs_password && random.chance(0.02)) {
    const std::size_t edge = random.chance(0.5) ? kMaxInlineValueBytes : kChunkBytes;
    input += encode({"SET", "k", pattern(edge - 1)}) + "APPEND k abc\r\nGET k\r\n";
  }
  for (auto commands = 1 + random.below(5); commands > 0; --commands) {
    const Words words = random_command(random);
    const std::array spellings{encode(words), fmt::format("{}\r\n", fmt::join(words, " ")),
                               fmt::format("{} 'a\\'b' \"\\x41\\n\"\n", words[0])};
    input += spellings.at(random.chance(0.1) ? 2 : random.below(2));
  }
  return input;
}

}  // namespace

const Target kResp{"resp", run_parser, make_stream};
const Target kSession{"session", run_session, make_stream};

}  // namespace gyre::fuzz
