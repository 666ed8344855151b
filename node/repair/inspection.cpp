#include "node/repair/inspection.hpp"

#include <utility>

#include "node/commands/keys.hpp"
#include "node/commands/row_names.hpp"
#include "node/replication/head.hpp"
#include "storage/first_key.hpp"

namespace gyre {
namespace {

// A page is inspected in one loop turn.
constexpr std::size_t kPageBytes = std::size_t{64} << 10U;

void note_expiry(Inspected& inspected, std::string_view entry) {
  inspected.due.expires = expiry_of_entry(entry).value_or(WallTime::max());
}

// An applied change that left a live row costs little, and goes with the partition's next round.
bool is_untidy(const Head& head) {
  return std::any_of(head.changes.begin(), head.changes.end(),
                     [](const RowChange& change) { return !change.applied || !change.row.body; });
}

// A head that does not decode passed its checksum, so it came so from a peer. It is left alone.
void inspect_head(Inspected& inspected, const Record& record, bool has_rows) {
  const auto head = decode_head(record);
  if (!head) return;
  if (head->value) note_expiry(inspected, *head->value);
  const bool empty = !head->value && !has_rows;
  inspected.untidy = is_untidy(*head) || (empty && !head->changes.empty());
  if (inspected.untidy || empty) inspected.due.dead_since = head->changed().counter;
}

// `has_rows` tells whether the page's first partition has rows before the page.
std::optional<InspectedPage> inspect(ScanPage page, bool has_rows) {
  InspectedPage inspected_page{.end = std::move(page.end)};
  inspected_page.records.reserve(page.entries.size());
  std::optional<PartitionKey> previous;
  for (auto& [key, value] : page.entries) {
    auto partition = PartitionKey::of_record(key);
    const auto record = decode_record(value);
    if (!partition || !record) return std::nullopt;
    if (previous) has_rows = previous == partition;
    Inspected inspected{.version = record->version, .bytes = key.size() + value.size()};
    if (key == partition->head_key()) {
      inspect_head(inspected, *record, has_rows);
    } else if (!record->body) {
      inspected.due.dead_since = record->version.counter;
    } else if (is_key_row(partition->row_name(key))) {
      note_expiry(inspected, *record->body);
    } else if (is_debris_row(partition->row_name(key))) {
      inspected.due.expires = WallTime();
    }
    inspected.key = std::move(key);
    inspected_page.records.push_back(std::move(inspected));
    previous = std::move(partition);
  }
  return inspected_page;
}

}  // namespace

void inspect_page(Store& store, const KeySpan& span, Callback<InspectedPage> done) {
  auto finish = [&store, done = std::move(done)](ScanPage page, bool has_rows) mutable {
    auto inspected = inspect(std::move(page), has_rows);
    if (!inspected) return store.fail("a stored record is damaged");
    done(std::move(*inspected));
  };
  store.scan(span, kPageBytes, [&store, span, finish = std::move(finish)](ScanPage page) mutable {
    // Leaves keep their bounds in memory, and a key may be long.
    if (page.end != span.end && !page.entries.empty()) {
      page.end = shortest_cut(page.entries.back().key, page.end);
    }
    const auto first =
        page.entries.empty() ? std::nullopt : PartitionKey::of_record(page.entries.front().key);
    if (!first || first->head_key() != page.entries.front().key ||
        span.begin <= first->rows().begin) {
      return finish(std::move(page), false);
    }
    find_first_key(store, first->rows(),
                   [page = std::move(page), finish = std::move(finish)](const auto& row) mutable {
                     finish(std::move(page), row.has_value());
                   });
  });
}

}  // namespace gyre
