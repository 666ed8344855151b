#include "storage/notes.hpp"

#include <fmt/format.h>

#include "storage/codec.hpp"

namespace gyre {
namespace {

constexpr const char* kIdentity = "n/identity";
constexpr const char* kRing = "n/ring";
constexpr const char* kContacts = "n/contacts";
constexpr const char* kRingBallots = "n/ring-ballots";
constexpr const char* kCeiling = "n/ceiling";
constexpr const char* kPurgeFloor = "n/purge-floor";
constexpr const char* kHandoff = "n/handoff";

template <typename Note>
Store::Sequence save_as(Store& store, const char* key, const Note& note) {
  std::string bytes{kDataFormat};
  codec::append(bytes, note);
  return store.put(key, bytes);
}

template <typename Note>
bool load(Store& store, const Lookup& found, std::size_t index, Note& note) {
  const auto& bytes = found.values[index];
  if (!bytes) return true;
  if (!bytes->starts_with(kDataFormat)) {
    store.fail("the data is in a format that this version of Gyre does not know");
    return false;
  }
  auto decoded = codec::decode<Note>(std::string_view(*bytes).substr(1));
  if (decoded) {
    note = std::move(*decoded);
  } else {
    store.fail(fmt::format("the stored record {} is damaged", found.keys[index]));
  }
  return decoded.has_value();
}

}  // namespace

void load_notes(Store& store, Callback<Notes> done) {
  store.read({.keys = {kIdentity, kRing, kContacts, kRingBallots, kCeiling, kPurgeFloor, kHandoff}},
             [&store, done = std::move(done)](const Lookup& found) mutable {
               Notes notes;
               std::size_t index = 0;
               const auto load_all = [&](auto&... note) {
                 return (load(store, found, index++, note) && ...);
               };
               if (!load_all(notes.identity, notes.ring, notes.contacts, notes.ring_ballots,
                             notes.ceiling, notes.purge_floor, notes.handoff)) {
                 return;
               }
               if (const auto flaw = find_flaw(notes.ring); flaw && notes.ring.epoch != 0) {
                 return store.fail("the stored ring is damaged: " + *flaw);
               }
               done(std::move(notes));
             });
}

Store::Sequence save(Store& store, const Identity& note) {
  return save_as(store, kIdentity, note);
}

Store::Sequence save(Store& store, const Ring& note) {
  return save_as(store, kRing, note);
}

Store::Sequence save(Store& store, const std::vector<Contact>& note) {
  return save_as(store, kContacts, note);
}

Store::Sequence save(Store& store, const RingBallots& note) {
  return save_as(store, kRingBallots, note);
}

Store::Sequence save(Store& store, const PromiseCeiling& note) {
  return save_as(store, kCeiling, note);
}

Store::Sequence save(Store& store, const PurgeFloor& note) {
  return save_as(store, kPurgeFloor, note);
}

Store::Sequence save(Store& store, const HandoffMarks& note) {
  return save_as(store, kHandoff, note);
}

}  // namespace gyre
