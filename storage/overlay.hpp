#pragma once

#include <absl/functional/function_ref.h>

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/backlog.hpp"

namespace gyre {

// A disk's data: the backlog over the tables. Each value that it takes from the journal is checked,
// and one that fails becomes a loss. No I/O but through `Media`, whose exceptions pass through it.
// Any thread.
class Overlay {
 public:
  class Media {
   public:
    virtual ~Media() = default;

    // Makes `value` the spot's bytes, or returns false.
    virtual bool read_journal(const Spot& spot, std::string& value) = 0;

    // These read the tables and the notes.
    virtual std::optional<std::string> get(std::string_view key) = 0;
    virtual ScanPage scan(const KeySpan& span, std::size_t budget) = 0;

    // Returns once the loss is durable, and on its way to whoever watches.
    virtual void lose(const KeySpan& span, const std::string& cause) = 0;
  };

  Overlay(Backlog& backlog, Media& media) : backlog_(backlog), media_(media) {}

  // Goes on from the values that each has already.
  void read(std::span<Lookup> lookups);

  ScanPage scan(const KeySpan& span, std::size_t budget);

  // Calls `visit` with the edit of each entry, unless it is lost.
  void for_each(const Backlog::Listing& closed, absl::FunctionRef<void(const Edit&)> visit);

 private:
  bool read_checked(const Spot& spot, std::string& value);
  bool fetch(std::string_view key, const Spot& spot, std::uint64_t oldest, std::string& value);
  std::optional<ScanPage> merge(ScanPage older, Backlog::Listing newer, std::size_t budget);
  void lose(const std::vector<Backlog::Entry>& ascending);
  void lose_all_damaged();

  Backlog& backlog_;
  Media& media_;
  std::mutex searching_;
};

}  // namespace gyre
