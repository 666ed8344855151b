#include "node/core/census.hpp"

#include <utility>

#include "node/commands/row_names.hpp"
#include "node/replication/head.hpp"

namespace gyre {
namespace {

constexpr std::size_t kPageBytes = std::size_t{512} << 10U;

struct Count {
  Census census;
  bool partition_has_key_rows = false;

  bool add(const ScanPage::Entry& entry) {
    const auto partition = PartitionKey::of_record(entry.key);
    const auto record = decode_record(entry.value);
    if (!partition || !record) return false;
    if (entry.key != partition->head_key()) {
      census.rows += record->body ? 1 : 0;
      if (is_key_row(partition->row_name(entry.key))) {
        partition_has_key_rows = true;
        ++(record->body ? census.keys : census.tombstones);
      }
      return true;
    }
    const auto head = decode_head(*record);
    if (!head || head->value) {
      ++census.keys;
    } else if (!partition_has_key_rows) {
      ++census.tombstones;
    }
    partition_has_key_rows = false;
    return true;
  }
};

void count_from(Store& store, const KeySpan& span, Count count, Callback<Census> done) {
  store.scan(span, kPageBytes,
             [&store, end = span.end, count, done = std::move(done)](const ScanPage& page) mutable {
               for (const auto& entry : page.entries) {
                 if (!count.add(entry)) return store.fail("a stored record is damaged");
               }
               if (page.end == end) return done(count.census);
               count_from(store, {page.end, end}, count, std::move(done));
             });
}

}  // namespace

void take_census(Store& store, const KeySpan& span, Callback<Census> done) {
  count_from(store, span, {}, std::move(done));
}

}  // namespace gyre
