#include <map>

#include "node/sync/packing.hpp"
#include "node/wire/frame.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/fuzz/values.hpp"

// Bytes from a peer.
namespace gyre::fuzz {
namespace {

const Page* page_in(const Message& message) {
  const auto* answer = std::get_if<SyncAnswer>(std::get_if<SyncMessage>(&message));
  return answer != nullptr ? std::get_if<Page>(&answer->reply) : nullptr;
}

void check_page(const Page& page) {
  const auto records = unpack(page);
  if (!records) return;
  INVARIANT(records->size() == page.summary.records);
  for (const auto& record : *records) INVARIANT(is_record_key(record.key));
}

Message make_page(Random& random) {
  std::map<std::string, Record> records;
  for (auto count = random.below(5); count > 0; --count) {
    const auto partition = make<PartitionKey>(random);
    records[random.chance(0.5) ? std::string(partition.head_key()) : partition.row_key("row")] =
        make<Record>(random);
  }
  std::vector<KeyedView> views;
  views.reserve(records.size());
  for (const auto& [key, record] : records) views.push_back({key, {record.version, record.body}});
  Page page;
  pack(views, page);
  return SyncMessage(SyncAnswer{{}, std::move(page)});
}

// Encodes anew as much of `frame` as decodes, and moves `frame` past that.
std::string rewrite(std::string_view& frame) {
  std::string again;
  const auto envelope = take_envelope(frame);
  if (!envelope) return again;
  begin_frame(again, *envelope);
  while (!frame.empty()) {
    const std::size_t before = frame.size();
    const auto message = take_message(frame);
    if (!message) break;
    INVARIANT(frame.size() < before);
    check_rings_in(*message);
    if (const Page* page = page_in(*message)) check_page(*page);
    append_message(again, *message);
  }
  return again;
}

bool run_frame(std::string_view input) {
  const std::string canonical = rewrite(input);
  std::string_view rest = canonical;
  INVARIANT(rewrite(rest) == canonical && rest.empty());
  return !canonical.empty() && input.empty();
}

std::string make_frame(Random& random) {
  std::string frame;
  begin_frame(frame, make<Envelope>(random));
  for (auto messages = 1 + random.below(3); messages > 0; --messages) {
    append_message(frame, random.chance(0.1) ? make_page(random) : make<Message>(random));
  }
  return frame;
}

}  // namespace

const Target kFrames{"frames", run_frame, make_frame};

}  // namespace gyre::fuzz
