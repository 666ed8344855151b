#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "storage/disk.hpp"
#include "storage/space.hpp"

namespace gyre {

// What must survive any one damaged file: the notes, and what the other files should hold.
struct Facts {
  struct Note {
    std::string key;
    std::string value;
    GYRE_FIELDS(key, value)
  };

  std::uint64_t salt = 0;
  bool created = false;  // The other files have all been made.

  std::vector<Note> notes;       // Ascending by key.
  JournalPosition noted;         // The journal reached here, and `notes` has all that came before.
  std::uint64_t checkpoint = 1;  // The tables hold the segments before this one.
  std::uint64_t mark = 0;        // The tables hold a mark at least this high.
  bool rebuilding = false;       // LevelDB's list of tables is not to be trusted.

  std::vector<Loss> losses;
  std::uint64_t last_loss = 0;
  GYRE_FIELDS(salt, created, notes, noted, checkpoint, mark, rebuilding, losses, last_loss)

  // Applies those of the group's edits that are to notes.
  void take_notes(const Group& group);

  // May widen spans and merge losses, to keep them small and few.
  void add_losses(const std::vector<KeySpan>& spans, const std::string& cause);
};

// Facts in memory and in two files, which are rewritten in place one after the other. So one is
// always whole, and a full disk is no obstacle. Methods throw as File's do. Any thread.
class Ledger {
 public:
  // Writes nothing. Throws if there should be facts and neither file has them. `on_losses` gets
  // all outstanding losses whenever a new one has become durable.
  Ledger(std::filesystem::path directory, Space& space, Callback<std::vector<Loss>> on_losses);

  template <typename Member>
  Member get(Member Facts::*member) const {
    const std::lock_guard lock(mutex_);
    return facts_.*member;
  }

  std::optional<std::string> note(std::string_view key) const;

  // Returns once both files have the change. `change` may run more than once, each time afresh.
  void update(absl::FunctionRef<void(Facts&)> change);

 private:
  std::filesystem::path path_of(std::size_t copy) const;
  void save(const Facts& facts);

  std::filesystem::path directory_;
  Space& space_;
  Callback<std::vector<Loss>> on_losses_;
  mutable std::mutex mutex_;
  Facts facts_;
  std::uint64_t version_ = 0;
  std::size_t best_copy_ = 1;  // The other may be stale or damaged, so it is overwritten first.
};

}  // namespace gyre
