#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ring/support/random.hpp"
#include "tests/faults/testbed.hpp"

namespace gyre {

// Hurts a running testbed with faults drawn from a seed. The kinds are dealt like cards, so a short
// run meets them all.
class Nemesis {
 public:
  // `before_fault` runs just before each.
  Nemesis(Testbed& testbed, std::uint64_t seed, std::function<void()> before_fault)
      : testbed_(testbed), random_(seed), before_fault_(std::move(before_fault)) {}

  // Brings about one or two faults, holds them, and ends them. Restarted nodes may still be
  // starting when it returns, and clocks stay where they jumped.
  void strike();

  // How often each kind was dealt.
  const std::map<std::string, std::size_t>& counts() const { return counts_; }

  // One line for each step, with times in the microseconds of the clients' histories.
  const std::string& log() const { return log_; }

 private:
  struct Kind;
  static const std::vector<Kind>& kinds();

  void inflict_next();
  void recover();
  void note(const std::string& step);

  // Of at least one node, and not all.
  Group some_nodes();
  Group one_node();
  Group one_rack();

  void kill(const Group& nodes);
  void freeze(const Group& nodes);
  void partition(const Group& side);
  void partition_one_way(const Group& side);
  void partition_but_for(const Group& bridge);
  void lose_packets(const Group& side);
  void jump_clocks(const Group& nodes);
  void add_cuts(const std::vector<Cut>& cuts);

  Testbed& testbed_;
  Random random_;
  std::function<void()> before_fault_;
  std::vector<const Kind*> deck_;
  std::vector<Cut> cuts_;
  std::map<std::string, std::size_t> counts_;
  std::string log_;
};

}  // namespace gyre
