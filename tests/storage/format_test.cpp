#include "ring/support/random.hpp"
#include "storage/codec.hpp"
#include "storage/keys.hpp"
#include "storage/record.hpp"
#include "tests/catch.hpp"

namespace gyre {
namespace {

using namespace std::string_literals;

std::string random_bytes(Random& random, std::size_t most) {
  std::string bytes(random.below(most + 1), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.chance(0.3) ? 0xFF : random.next());
  return bytes;
}

TEST_CASE("a token range's span holds exactly its partitions, each with its head last") {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const std::string name = random_bytes(random, i % 2 == 0 ? 8 : 600);
    const std::string row = "r" + random_bytes(random, 8);
    const PartitionKey key(Generation{7}, name);
    const Token token = token_of(name);
    const auto holds = [&](const KeySpan& span) {
      return span.begin <= key.row_key(row) && key.head_key() < span.end;
    };

    REQUIRE(key.well_formed());
    REQUIRE(key.keyspace() == Generation{7});
    REQUIRE(key.token() == token);
    REQUIRE(key.row_key(row) < key.head_key());
    REQUIRE(PartitionKey::of_record(key.row_key(row)) == key);
    REQUIRE(PartitionKey::of_record(key.head_key()) == key);
    REQUIRE(key.row_name(key.row_key(row)) == row);
    REQUIRE(holds(span_of(Generation{7}, {token, token})));
    REQUIRE(holds(span_of(Generation{7}, {Token{}, kLastToken})));
    REQUIRE(holds(span_of_all_data()));
    REQUIRE_FALSE(holds(span_of(Generation{7}, {{token.value + 1}, kLastToken})));
    REQUIRE_FALSE(holds(span_of(Generation{8}, {Token{}, kLastToken})));
    if (token.value > 0) REQUIRE_FALSE(holds(span_of(Generation{7}, {{}, {token.value - 1}})));
    const auto cut = random.below(key.head_key().size());
    REQUIRE_FALSE(PartitionKey::of_record(key.head_key().substr(0, cut)));
  }
}

TEST_CASE("records keep their stored form") {
  const Record record{{2, 0x0102, MemberNumber{3}, 4}, "body"};
  const auto stored = "\1\1\0\0\0\2\0\0\0\0\0\0\1\2\0\0\0\3\0\0\0\4body"s;
  CHECK(encode_record(record) == stored);
  CHECK(decode_record(stored) == record);
  CHECK(decode_record(stored.substr(0, kRecordHeaderBytes))->version == record.version);

  const Record deleted{record.version};
  CHECK(decode_record(encode_record(deleted)) == deleted);
  CHECK_FALSE(decode_record(encode_record(deleted) + "x"));
  CHECK_FALSE(decode_record("\2" + stored.substr(1)));
  CHECK_FALSE(decode_record(stored.substr(0, kRecordHeaderBytes - 1)));
}

TEST_CASE("the codec refuses what the library alone would accept") {
  CHECK(codec::decode<Ballot>("\x94\1\2\3\4") == Ballot{1, 2, MemberNumber{3}, 4});
  CHECK_FALSE(codec::decode<Ballot>("\x93\1\2\3"));      // Too few fields.
  CHECK_FALSE(codec::decode<Ballot>("\x94\1\2\3\4\5"));  // Trailing bytes.
  CHECK_FALSE(
      codec::decode<Ballot>("\x94\1\xcf\xff\xff\xff\xff\xff\xff\xff\xff\3\4"));  // Ill-formed.
  CHECK_FALSE(codec::decode<std::vector<int>>("\xdd\xff\xff\xff\xff"));  // Claims four billion.
  CHECK_FALSE(codec::decode<std::vector<int>>(std::string(100'000, '\x91')));
  CHECK_FALSE(codec::decode<std::variant<int, bool>>("\x92\2\1"));
}

TEST_CASE("structs and variants add their items to the array that holds them") {
  using Either = std::variant<int, Record>;
  const Either value = Record{{1, 2, MemberNumber{3}, 4}, std::string(2000, 'b')};
  std::string bytes;
  codec::append(bytes, value);
  CHECK(bytes == "\x96\1\1\2\3\4\xc5\x07\xd0" + std::string(2000, 'b'));
  CHECK(codec::decode<Either>(bytes) == value);
  CHECK(codec::decode<std::vector<int>>("\x92\xff\1") == std::vector{-1, 1});
  CHECK_FALSE(codec::decode<Either>("\x97\1\1\2\3\4\xc0\xc0"));  // An item too many.
  CHECK_FALSE(codec::decode<std::uint8_t>("\xcd\1\1"));
  CHECK_FALSE(codec::decode<unsigned>("\xff"));
  for (std::size_t size = 0; size < 12; ++size) {
    CHECK_FALSE(codec::decode<Either>(bytes.substr(0, size)));
  }
}

TEST_CASE("a number that could not be encoded again is refused") {
  const auto decodes = [](std::string_view bits) {
    return codec::decode<double>("\xCB" + std::string(bits) + std::string(6, '\0')).has_value();
  };
  CHECK(decodes("\x3F\xF8"));        // 1.5
  CHECK_FALSE(decodes("\x43\xF0"));  // 2^64
  CHECK_FALSE(decodes("\x7F\xF8"));  // Not a number.
}

}  // namespace
}  // namespace gyre
