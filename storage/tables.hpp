#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "storage/ledger.hpp"
#include "storage/table_set.hpp"

namespace gyre {

// A TableSet that outlives damage: whoever meets some stops the others, records the loss, salvages
// the rest, reopens the set and tries again. Methods throw NoRoom or std::runtime_error.
class Tables {
 public:
  Tables(std::filesystem::path directory, Ledger& ledger, const std::atomic<bool>& stopped);

  // Any thread. They find notes too. Under NoWaiting, get() throws where it would wait or salvage.
  std::optional<std::string> get(std::string_view key);
  ScanPage scan(const KeySpan& span, std::size_t budget);

  // The rest are for one thread. LevelDB can crash if a flush fails during a compact().

  // Returns once what `fill` inserted survives power loss. It may run more than once. Only a later
  // mark lets the next start see that a write is missing.
  void write(absl::FunctionRef<void(TableSet&)> fill, bool mark);

  // Compacts the front of `span`, for a second or so, and returns the key that it reached.
  std::string compact_some(const KeySpan& span);

  // Deals with whatever a compaction has met.
  void tend();

  // LevelDB's manifest grows until it is reopened.
  void shorten_manifest();

  std::uint64_t bytes_in(const KeySpan& span);
  int level0_files();

  // Frozen tables can only be read. They are so when an opening finds no room, and after freeze(),
  // which must follow a NoRoom and gives back the space of unfinished files.
  bool frozen() const { return frozen_; }
  void freeze();
  void try_to_thaw();

 private:
  template <typename Action>
  auto use(Action action);
  void reopen(bool frozen, const Damage* damage = nullptr,
              std::optional<std::uint64_t> only_opening = std::nullopt);
  void open(bool frozen);
  bool open_and_verify();
  bool manifest_has_last_write() const;
  void remove_strays();
  void salvage(const Damage& damage);
  void lose_everything(const std::string& cause);
  void rebuild();

  std::filesystem::path directory_;
  Ledger& ledger_;
  const std::atomic<bool>& stopped_;

  std::mutex gate_;  // Held while reopening, so that a stream of readers cannot put that off.
  std::shared_mutex users_;
  std::unique_ptr<TableSet> set_;  // Null after a reopening failed, for the cause in `failure_`.
  std::string failure_;
  std::uint64_t openings_ = 0;
  std::atomic<bool> frozen_ = false;
  std::uint64_t mark_ = 0;
  TableEnv::Manifest manifest_;  // As the last write left it.
  int false_alarms_ = 0;
};

}  // namespace gyre
