#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "node/repair/chores.hpp"
#include "node/repair/comparison.hpp"
#include "node/repair/survey.hpp"

namespace gyre {

// Anti-entropy. A span owes an audit once it has been written, has something due, or was last
// compared without a replica that is up now. An audit does its chores, then compares it.
//
// Every replica keeps its own account, so none has to be reminded. The first of a zone's replicas
// acts first, and its questions pay the others' debts.
class Auditor {
 public:
  Auditor(Upkeep& upkeep, Survey& survey) : upkeep_(upkeep), sync_(upkeep.sync), survey_(survey) {}

  // Call several times a second.
  void tick();

  void on_ring_adopted();
  void note_question(NodeId from) { last_question_[from] = sync_.context.runtime.now(); }

  // At least what this node's live records take, once every zone has been surveyed.
  std::optional<std::uint64_t> live_bytes() const;

 private:
  struct Account {
    const Zone* zone = nullptr;
    KeySpan span;                 // The zone's, kept past its epoch.
    std::vector<NodeId> present;  // The replicas that are up and whole.
    // Those of them with room to catch up, if this one has. Comparing others would change nothing.
    std::vector<NodeId> comparable;
    ReplicaMask mask = 0;
    std::optional<Instant> owing_since;
    Instant not_before = Instant::min();
    unsigned setbacks = 0;  // Passes in a row that failed.

    // What its records took when `written` bytes had been written here in all.
    struct Size {
      std::uint64_t bytes = 0;
      std::uint64_t written = 0;
    };
    std::optional<Size> size;

    // The pass under way, if `remaining` is not empty.
    struct Pass {
      KeySpan remaining;
      Size size;
      unsigned failed_comparisons = 0;
      bool set_back = false;
      Pacer::Urgency urgency = Pacer::Urgency::routine;  // What its last run found calls for.
    } pass;
  };

  void review(Account& account);
  bool update_presence(Account& account);
  Instant turn_of(const Account& account) const;
  Standard standard_for(const Account& account) const;
  void next_run();
  bool begin_run(Account& account);
  void do_chores(Account& account, const KeySpan& span, const Tally& tally);
  void compare(Account& account, const KeySpan& span, const Summary& own);
  void end_run(Account& account, const KeySpan& span);
  void end_pass(Account& account);

  Upkeep& upkeep_;
  Sync& sync_;
  Survey& survey_;
  std::vector<Account> accounts_;
  std::map<NodeId, Instant> last_question_;
  Duration scrub_period_{};

  // The run under way. Zones take turns.
  bool running_ = false;
  std::size_t turn_ = 0;
  Pacer::Urgency urgency_ = Pacer::Urgency::routine;
  std::optional<Chores> chores_;
  std::optional<Comparison> comparison_;
  Scope scope_;
};

}  // namespace gyre
