#include "node/replication/head.hpp"

#include <algorithm>
#include <utility>

#include "ring/support/time.hpp"
#include "storage/codec.hpp"

namespace gyre {
namespace {

// Far longer than any command retries. Pruning by count instead would put a busy key's commands
// in doubt with no fault present.
constexpr std::uint64_t kRememberedCounters = Duration(5min).count();

// An empty array. One with changes ends in a boolean.
constexpr char kNoChanges = '\x90';

}  // namespace

bool Head::well_formed() const {
  return std::adjacent_find(changes.begin(), changes.end(), [](const auto& a, const auto& b) {
           return a.name >= b.name;
         }) == changes.end();
}

const RowChange* Head::change(std::string_view name) const {
  const auto found = std::partition_point(
      changes.begin(), changes.end(), [&](const RowChange& change) { return change.name < name; });
  return found != changes.end() && found->name == name ? &*found : nullptr;
}

RowChange* Head::change(std::string_view name) {
  return const_cast<RowChange*>(std::as_const(*this).change(name));
}

void Head::note_change(const Ballot& ballot) {
  std::erase_if(applied, [&](const Ballot& earlier) {
    if (earlier.node == ballot.node) return true;
    if (earlier.counter + kRememberedCounters > ballot.counter) return false;
    forgot = std::max(forgot, earlier);
    return true;
  });
  applied.push_back(ballot);
  changed = ballot;
}

std::string encode_head(const Head& head) {
  std::string bytes;
  bytes.reserve((head.value ? head.value->size() : 0) + 16 * head.applied.size() + 32);
  codec::append(bytes, head);
  return bytes;
}

std::optional<Head> decode_head(const Record& record) {
  if (record.body) return codec::decode<Head>(*record.body);
  if (record.version != Ballot{}) return std::nullopt;
  return Head{};
}

bool carries_no_changes(const Record& record) {
  return record.body && record.body->ends_with(kNoChanges);
}

void append_usual_ending(std::string& bytes, const Ballot& version) {
  static const std::string forgot_nothing = [] {
    std::string encoded;
    codec::append(encoded, Ballot());
    return encoded;
  }();
  const std::size_t start = bytes.size();
  codec::append(bytes, version);
  const std::size_t length = bytes.size() - start;
  bytes.append(forgot_nothing).append(bytes, start, length).push_back(kNoChanges);
}

}  // namespace gyre
