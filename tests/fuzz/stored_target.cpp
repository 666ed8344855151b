#include <array>

#include "node/commands/keys.hpp"
#include "node/handoff/checkpoint.hpp"
#include "node/replication/head.hpp"
#include "node/wire/sync_messages.hpp"
#include "storage/ledger.hpp"
#include "storage/notes.hpp"
#include "tests/commands/test_client.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/fuzz/values.hpp"

// Bytes from the disk. The first says what the rest is.
namespace gyre::fuzz {
namespace {

bool run_record(std::string_view bytes) {
  const auto record = decode_record(bytes);
  if (!record) return false;
  INVARIANT(encode_record(*record) == bytes);
  const auto header = decode_record(bytes.substr(0, kRecordHeaderBytes));
  INVARIANT(header && header->version == record->version);

  const auto head = decode_head(*record);
  if (!head) return false;
  for (const RowChange& change : head->changes) INVARIANT(head->change(change.name) == &change);
  const std::string canonical = encode_head(*head, record->version);
  const auto again = decode_head(Record{record->version, canonical});
  INVARIANT(again && encode_head(*again, record->version) == canonical);
  return true;
}

std::string make_record(Random& random) {
  const auto version = make<Ballot>(random);
  Head head{.value = make<std::optional<std::string>>(random), .forgot = make<Ballot>(random)};
  for (const auto& ballot : make<std::vector<Ballot>>(random)) head.applied.push_back(ballot);
  if (random.chance(0.5)) head.applied.push_back(version);
  head.changes = make<std::vector<RowChange>>(random);
  std::ranges::sort(head.changes, {}, &RowChange::name);
  return encode_record({version, encode_head(head, version)});
}

bool run_key(std::string_view key) {
  const auto partition = PartitionKey::of_record(key);
  if (!partition) return false;
  INVARIANT(partition->well_formed() &&
            PartitionKey::of_record(partition->head_key()) == partition);
  const KeySpan span = span_of(partition->keyspace(), {partition->token(), partition->token()});
  INVARIANT(span.contains(key));
  if (std::string shortened(key); drop_token(shortened)) {
    INVARIANT(restore_token(shortened) && shortened == key);
  }
  INVARIANT(partition->head_key().find(partition->name()) != std::string::npos);
  INVARIANT(partition->rows().contains(key) == (key != partition->head_key()));
  if (key == partition->head_key()) return true;
  const std::string_view row = partition->row_name(key);
  INVARIANT(is_row_name(row) && partition->row_key(row) == key && key < partition->head_key());
  return true;
}

std::string make_key(Random& random) {
  const auto partition = make<PartitionKey>(random);
  return random.chance(0.5) ? std::string(partition.head_key())
                            : partition.row_key(make<std::string>(random));
}

// The bounds come from peers and from damaged files, so they may be any bytes. A byte gives the
// length of the first.
bool run_span(std::string_view bytes) {
  const std::size_t length = take_byte(bytes);
  if (length > bytes.size()) return false;
  const KeySpan span{std::string(bytes.substr(0, length)), std::string(bytes.substr(length))};
  if (span.empty()) return false;
  INVARIANT(fraction_of(span) >= 0 && fraction_of(span) <= 1);
  const KeySpan data = intersection(span, span_of_all_data());
  INVARIANT(data.empty() || !whole_tokens(span).empty());

  const std::vector<KeySpan> pieces = split(span, kTreeFanout);
  // Only spans of one keyspace need to split well.
  const std::size_t prefix = 1 + sizeof(Generation);
  if (data != span || span.begin.substr(0, prefix) != span.end.substr(0, prefix)) return false;
  std::string next = span.begin;
  for (const KeySpan& piece : pieces) {
    INVARIANT(piece.begin == next && !piece.empty());
    next = piece.end;
  }
  INVARIANT(next == span.end);
  return true;
}

std::string make_span(Random& random) {
  const Token first{random.next() / 2};
  const KeySpan span =
      span_of(make<Generation>(random), {first, {first.value + make<std::uint64_t>(random) / 2}});
  return static_cast<char>(span.begin.size()) + span.begin + span.end;
}

using Note = std::variant<Identity, Ring, std::vector<Contact>, RingBallots, PromiseCeiling,
                          PurgeFloor, HandoffMarks, Checkpoint, Hint, Facts>;

bool run_note(std::string_view bytes) {
  const auto note = codec::decode<Note>(bytes);
  if (!note) return false;
  check_rings_in(*note);
  const std::string canonical = encoded(*note);
  const auto again = codec::decode<Note>(canonical);
  INVARIANT(again && encoded(*again) == canonical);
  return true;
}

std::string make_note(Random& random) {
  return encoded(make<Note>(random));
}

// A key's entry, as commands meet it. One that fails must leave the entry as it was.
bool run_entry(std::string_view entry) {
  TestClient client;
  if (const auto expiry = expiry_of_entry(entry); expiry && *expiry <= client.backend.time) {
    client.backend.partition("k").value = entry;
    INVARIANT(client("EXISTS k") == ":0");
  }
  bool valid = false;
  for (const char* command : {"STRLEN k",
                              "PTTL k",
                              "GET k",
                              "INCR k",
                              "INCRBYFLOAT k 1",
                              "APPEND k x",
                              "EXPIRE k 5 GT",
                              "PERSIST k",
                              "DEL k",
                              "HSET k a b",
                              "HDEL k 1",
                              "HGETALL k",
                              "HSCAN k 5",
                              "SPOP k",
                              "SADD k a",
                              "LPOP k 2",
                              "LINSERT k AFTER 1 a",
                              "LTRIM k 1 -2",
                              "ZADD k 2 1",
                              "ZPOPMAX k",
                              "ZRANK k 1",
                              "ZREMRANGEBYSCORE k 1 3",
                              "COPY k {k}2",
                              "SORT k"}) {
    auto& stored = client.backend.partition("k");
    stored = {std::string(entry)};
    const bool failed = client(command).starts_with('-');
    INVARIANT(!failed || (stored.value == entry && stored.rows.empty()));
    valid = valid || !failed;
  }
  return valid;
}

std::string make_entry(Random& random) {
  const std::array values{make<std::string>(random), std::to_string(make<std::int64_t>(random)),
                          pattern(kChunkBytes + 1)};
  Words command{"SET", "k", random.pick(values)};
  if (random.chance(0.6)) {
    static constexpr std::array kAdders{"HSET", "SADD", "RPUSH", "ZADD"};
    command = {random.pick(kAdders), "k"};
    for (auto left = random.chance(0.2) ? 400 : 2 + 2 * random.below(4); left > 0; --left) {
      command.push_back(std::to_string(left));
    }
  }
  TestClient client;
  client.call(command);
  if (random.chance(0.5)) client("PEXPIRE k 100");
  return client.backend.partition("k").value.value_or("");
}

constexpr std::array<Target, 5> kKinds{{{"record", run_record, make_record},
                                        {"key", run_key, make_key},
                                        {"span", run_span, make_span},
                                        {"note", run_note, make_note},
                                        {"entry", run_entry, make_entry}}};

bool run_any(std::string_view input) {
  const Target& kind = kKinds.at(take_byte(input) % kKinds.size());
  return kind.run(input);
}

std::string make_any(Random& random) {
  const std::size_t kind = random.below(kKinds.size());
  return static_cast<char>(kind) + kKinds.at(kind).make_seed(random);
}

}  // namespace

const Target kStored{"stored", run_any, make_any};

}  // namespace gyre::fuzz
