#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "storage/file.hpp"
#include "storage/group.hpp"

namespace gyre {

// What a journal's files hold.
struct Replay {
  JournalPosition end;                // Where appending goes on.
  std::optional<std::string> damage;  // Why acknowledged groups may be missing.
};

// Groups in two files, for numbered segments in turn. Starting a segment overwrites the one before
// the last in place, since an fsync that changes no file's size is much cheaper. The format is in
// docs/storage.md. Methods throw as File's do. Any thread.
class Journal {
 public:
  using OnGroup = absl::FunctionRef<void(std::string_view group, JournalPosition end)>;

  // Reads segment `first` and the next, and changes nothing. A last group that is torn was never
  // acknowledged, and is left out. The journal is known to have reached `witnessed`.
  //
  // `salt` is fixed for the directory, and keeps stored values from passing for headers.
  static Replay read(const std::filesystem::path& directory, std::uint64_t salt,
                     std::uint64_t first, JournalPosition witnessed, OnGroup on_group);

  // Goes on from a replay's `end`, and makes what was read durable. It creates missing files and
  // so hides the signs of damage: record that first.
  Journal(const std::filesystem::path& directory, std::uint64_t salt, JournalPosition end);

  // Returns the group's end once it survives power loss. After NoRoom, try the same group again.
  JournalPosition append(const Group& group);

  // Fills `into` from an offset in the segment that `file` holds, unchecked. Returns false if the
  // bytes cannot be read. It never waits for another method.
  bool read_back(unsigned file, std::uint64_t offset, std::string& into) const;

  // Begins the next segment if the journal ends at `end` and the other file is not needed. Returns
  // whether it did.
  bool close_segment_at(JournalPosition end);

  // The segments before this one will never be read again.
  void release_before(std::uint64_t segment);

  // These give back the space that released segments took, in either file.
  void trim_idle_file();
  void trim_open_file();

  std::uint64_t file_bytes() const;

 private:
  struct Half {
    std::optional<File> file;
    std::uint64_t size = 0;  // As its label has it.
  };

  Half& half_of(std::uint64_t segment) { return halves_[segment % halves_.size()]; }
  void seal();
  static void extend(Half& half, std::uint64_t from, std::uint64_t to);
  static void label(Half& half, std::uint64_t size);
  static bool trim_some(Half& half, std::uint64_t used);
  void trim(absl::FunctionRef<bool()> some);

  std::mutex mutex_;
  std::uint64_t salt_;
  std::array<Half, 2> halves_;
  JournalPosition end_;
  std::uint64_t first_needed_;
};

}  // namespace gyre
