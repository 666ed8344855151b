#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/runtime/scope.hpp"
#include "node/sync/sync.hpp"

namespace gyre {

// The keys at the start of a span.
struct KeyPage {
  struct Key {
    std::string record;
    std::string type;  // Empty if it is deleted or expired.
  };

  std::vector<Key> keys;
  std::string end;
  std::optional<std::string> failure;
};

// Reads one page of keys from a majority of its replicas. Destroying it stops it.
//
// A row change is either in the head of one replica of any majority, or else already among the rows
// of a majority. It may move from the one to the other while the replicas answer, so unless they
// are at rest and agree, they are asked twice. What they leave uncertain, an ordinary read decides.
class KeyReader {
 public:
  // The keyspace exists. `done` runs later, and must not destroy the reader.
  KeyReader(Sync& sync, Generation keyspace, ListKeys request, Callback<KeyPage> done);

 private:
  struct Poll;

  void begin_pass();
  void ask();
  void on_answer(const std::shared_ptr<Poll>& poll, MemberNumber from, std::vector<KeyList> answer);
  void ask_again_after(Duration pause, unsigned attempt);
  void on_majority(std::vector<KeyList> lists);
  void merge();
  void fail(std::string cause);

  Sync& sync_;
  Generation keyspace_;
  ListKeys request_;
  Callback<KeyPage> done_;
  Instant deadline_;
  unsigned attempt_ = 0;
  std::vector<KeyList> lists_;
  KeyPage page_;
  Scope scope_;
};

}  // namespace gyre
