#include "node/replication/head.hpp"

#include <algorithm>
#include <utility>

#include "node/wire/varint.hpp"
#include "ring/support/time.hpp"
#include "storage/codec.hpp"

// A head is in every message and cache entry of its key, so it is kept short: flags, the value's
// length and bytes, the count of listed ballots, those and `forgot`, and the changes in
// MessagePack. A ballot's counter is given by its distance from that of the record's version.
namespace gyre {
namespace {

// Far longer than any command retries. Pruning by count instead would put a busy key's commands
// in doubt with no fault present.
constexpr std::uint64_t kRememberedCounters = Duration(5min).count();

enum Flag : std::uint8_t {
  kHasValue = 1,
  kChangedByVersion = 2,  // `applied` ends with the record's version, which is not listed.
  kHasForgot = 4,
  kHasChanges = 8,
  kAllFlags = 15,
};

void put_ballot(std::string& out, const Ballot& ballot, const Ballot& version) {
  varint::put(out, ballot.epoch);
  varint::put_near(out, ballot.counter, version.counter);
  varint::put(out, static_cast<std::uint32_t>(ballot.node));
  varint::put(out, ballot.boot);
}

Ballot take_ballot(varint::Reader& in, const Ballot& version) {
  const Ballot ballot{static_cast<Epoch>(in.number()), in.number_near(version.counter),
                      static_cast<MemberNumber>(in.number()),
                      static_cast<std::uint32_t>(in.number())};
  if (!ballot.well_formed()) in.fail();
  return ballot;
}

bool take_changes(std::string_view bytes, std::vector<RowChange>& changes) {
  return codec::take(bytes, changes) && bytes.empty() &&
         std::ranges::adjacent_find(changes, std::greater_equal(), &RowChange::name) ==
             changes.end();
}

}  // namespace

const RowChange* Head::change(std::string_view name) const {
  const auto found = std::partition_point(
      changes.begin(), changes.end(), [&](const RowChange& change) { return change.name < name; });
  return found != changes.end() && found->name == name ? &*found : nullptr;
}

RowChange* Head::change(std::string_view name) {
  return const_cast<RowChange*>(std::as_const(*this).change(name));
}

void Head::note_change(const Ballot& ballot) {
  const auto is_obsolete = [&](const Ballot& earlier) {
    if (earlier.node == ballot.node) return true;
    if (earlier.counter + kRememberedCounters > ballot.counter) return false;
    forgot = std::max(forgot, earlier);
    return true;
  };
  applied.erase(std::remove_if(applied.begin(), applied.end(), is_obsolete), applied.end());
  applied.push_back(ballot);
}

std::string encode_head(const Head& head, const Ballot& version) {
  const bool by_version = !head.applied.empty() && head.applied.back() == version;
  const bool has_forgot = head.forgot != Ballot();
  std::string bytes;
  bytes.reserve((head.value ? head.value->size() : 0) + 12 * head.applied.size() + 8);
  varint::put(bytes, (head.value ? kHasValue : 0) | (by_version ? kChangedByVersion : 0) |
                         (has_forgot ? kHasForgot : 0) | (head.changes.empty() ? 0 : kHasChanges));
  if (head.value) {
    varint::put(bytes, head.value->size());
    bytes += *head.value;
  }
  const std::size_t listed = head.applied.size() - (by_version ? 1 : 0);
  varint::put(bytes, listed);
  for (std::size_t i = 0; i < listed; ++i) put_ballot(bytes, head.applied[i], version);
  if (has_forgot) put_ballot(bytes, head.forgot, version);
  if (!head.changes.empty()) codec::append(bytes, head.changes);
  return bytes;
}

bool decode_head(const RecordView& record, Head& head) {
  if (!record.body) return record.version == Ballot();
  varint::Reader in(*record.body);
  const std::uint64_t flags = in.number();
  if ((flags & kHasValue) != 0) head.value.emplace(in.text());
  for (auto listed = in.number(); listed > 0 && !in.failed(); --listed) {
    head.applied.push_back(take_ballot(in, record.version));
  }
  if ((flags & kChangedByVersion) != 0) head.applied.push_back(record.version);
  if ((flags & kHasForgot) != 0) head.forgot = take_ballot(in, record.version);
  if (in.failed() || flags > kAllFlags) return false;
  return (flags & kHasChanges) != 0 ? take_changes(in.rest(), head.changes) : in.at_end();
}

std::optional<Head> decode_head(const RecordView& record) {
  std::optional<Head> head(std::in_place);
  if (!decode_head(record, *head)) head.reset();
  return head;
}

bool carries_no_changes(const RecordView& record) {
  return record.body && (varint::Reader(*record.body).number() & kHasChanges) == 0;
}

}  // namespace gyre
