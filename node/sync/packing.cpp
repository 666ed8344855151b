#include "node/sync/packing.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <boost/endian/buffers.hpp>
#include <string>

#include "node/wire/varint.hpp"

// A record is its flags, its key, its version and perhaps its body. A key or a body is the length
// that it shares with the one before, and then the length and bytes of the rest. A version is the
// epoch and boot if they are new, the node, and the counter's distance from the one before.
namespace gyre {
namespace {

using Word = boost::endian::little_uint64_buf_t;

enum Flag : std::uint8_t {
  kHasBody = 1,
  kWithoutToken = 2,
  kNewEra = 4,
};

// These bound what a page can unpack to.
constexpr std::size_t kMostShared = 127;
constexpr std::size_t kMostRecords = 4 * std::size_t{kMostPageBytes} / kRecordHeaderBytes;

void put_text(std::string& out, std::string_view text, std::string_view previous) {
  previous = previous.substr(0, kMostShared);
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(text, previous).in1 - text.begin());
  varint::put(out, shared);
  varint::put(out, text.size() - shared);
  out += text.substr(shared);
}

// `text` holds the previous one.
void take_text(varint::Reader& in, std::string& text) {
  const std::uint64_t shared = in.number();
  if (shared > std::min(text.size(), kMostShared)) return in.fail();
  text.resize(shared);
  text += in.text();
}

// Of the records as they are stored, so that it also covers the packing.
class Checks {
 public:
  void add(std::string_view key, const Ballot& version, std::optional<std::string_view> body) {
    const std::uint64_t digest = digest_of(key, version);
    summary_.digest += digest;
    ++summary_.records;
    if (body) bodies_ += XXH3_64bits(body->data(), body->size()) * (digest | 1U);
  }

  const Summary& summary() const { return summary_; }

  std::uint64_t checksum(const Page& page) const {
    const std::array words{
        Word(bodies_), Word(summary_.digest), Word(static_cast<std::uint64_t>(page.kind)),
        Word(digest_of(page.end, page.purge_floor)), Word(digest_of({}, page.purge_promise))};
    return XXH3_64bits(words.data(), sizeof words);
  }

 private:
  Summary summary_;
  std::uint64_t bodies_ = 0;
};

}  // namespace

std::uint64_t digest_of(std::string_view key, const Ballot& version) {
  const std::array words{Word(XXH3_64bits(key.data(), key.size())), Word(version.epoch),
                         Word(version.counter), Word(static_cast<std::uint64_t>(version.node)),
                         Word(version.boot)};
  return XXH3_64bits(words.data(), sizeof words);
}

void pack(const std::vector<KeyedView>& records, Page& page) {
  std::string& out = page.records;
  std::size_t bytes = 0;
  for (const auto& [key, record] : records) bytes += key.size() + record.body.value_or("").size();
  out.reserve(bytes);

  Checks checks;
  std::string key;
  std::string last_key;
  std::string_view last_body;
  Ballot last;
  for (const auto& [whole_key, record] : records) {
    const Ballot& version = record.version;
    checks.add(whole_key, version, record.body);
    key = whole_key;
    const std::string_view body = record.body.value_or("");
    const unsigned flags = (record.body ? kHasBody : 0) | (drop_token(key) ? kWithoutToken : 0) |

                           (version.epoch != last.epoch || version.boot != last.boot ? kNewEra : 0);
    varint::put(out, flags);
    put_text(out, key, last_key);
    key.swap(last_key);

    if ((flags & kNewEra) != 0) {
      varint::put(out, version.epoch);
      varint::put(out, version.boot);
    }
    varint::put(out, static_cast<std::uint32_t>(version.node));
    varint::put_near(out, version.counter, last.counter);
    last = version;

    if (!record.body) continue;
    put_text(out, body, last_body);
    last_body = body;
  }
  page.summary = checks.summary();
  page.checksum = checks.checksum(page);
}

std::optional<std::vector<KeyedRecord>> unpack(const Page& page) {
  if (page.summary.records > kMostRecords) return std::nullopt;
  std::vector<KeyedRecord> records;
  records.reserve(page.summary.records);

  Checks checks;
  std::string key;
  std::string body;
  Ballot version;
  for (varint::Reader in(page.records); !in.at_end();) {
    if (records.size() == page.summary.records) return std::nullopt;
    const std::uint64_t flags = in.number();
    take_text(in, key);
    if ((flags & kNewEra) != 0) {
      version.epoch = static_cast<Epoch>(in.number());
      version.boot = static_cast<std::uint32_t>(in.number());
    }
    version.node = static_cast<MemberNumber>(in.number());
    version.counter = in.number_near(version.counter);
    if ((flags & kHasBody) != 0) take_text(in, body);

    auto& [whole_key, record] = records.emplace_back();
    whole_key.reserve(key.size() + sizeof(Token));
    whole_key = key;
    const bool is_key =
        (flags & kWithoutToken) != 0 ? restore_token(whole_key) : is_record_key(whole_key);
    if (in.failed() || !is_key || !version.well_formed() ||
        (records.size() > 1 && records[records.size() - 2].key >= whole_key)) {
      return std::nullopt;
    }
    record.version = version;
    if ((flags & kHasBody) != 0) record.body = body;
    checks.add(whole_key, version, record.body);
  }
  if (checks.summary() != page.summary || checks.checksum(page) != page.checksum) {
    return std::nullopt;
  }
  return records;
}

}  // namespace gyre
