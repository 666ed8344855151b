#pragma once

#include <cstddef>

#include "ring/support/time.hpp"

namespace gyre {

struct GossipSettings {
  // Between rounds of pings. Raising it saves idle traffic, and slows everything else.
  Duration interval = 200ms;

  // How many answering successors each node pings every round. Raising it finds a run of dead
  // neighbours sooner, and costs a ping and a pong per round for each.
  std::size_t watched = 3;

  // A node is suspect once a live one would stay so silent with odds of 10^-phi. Raising it spares
  // second opinions on a jittery network, and finds dead nodes later.
  double phi_threshold = 8;

  // The least jitter that phi assumes, however regular the pongs. Raising it forgives longer
  // hiccups on a quiet network, and finds dead nodes later by about 5.6 times as much.
  Duration least_deviation = 150ms;

  // A silence this long is suspect whatever phi says. Raising it lets phi adapt to a worse network,
  // and raises the longest time that a death can go unnoticed.
  Duration longest_silence = 1800ms;

  // How long others get to reach a suspect. Raising it makes false verdicts rarer, and delays true
  // ones by as much.
  Duration second_opinion = 800ms;

  // How many peers are asked for a second opinion, or told a rumor, at a time. Raising it gets
  // around more broken links and spreads news in fewer hops, for proportionally more messages.
  std::size_t fanout = 4;

  // For how many rounds a rumor is repeated. Raising it leaves fewer nodes to learn by the slower
  // comparison of tables, and makes each piece of news cost more.
  int rumor_rounds = 3;

  // How many members hear an announcement. Raising it saves a new epoch some rounds in a large
  // cluster, and makes more nodes fetch the ring from this one at once.
  std::size_t announce_to = 32;

  // The wait before the ring is requested again, which grows with the ring. Raising either spares
  // duplicate copies on a slow link, and prolongs the stall after a lost one.
  Duration ring_retry = 75ms;
  Duration ring_retry_per_node = 150us;

  // The pause between comparisons of tables, which cost more the more nodes there are. Raising it
  // saves a busy cluster traffic, and lets the nodes' loads grow stale.
  Duration comparison_pause_per_node = 1ms;

  // How long a dead node that is no member stays listed. Raising it gives an operator longer to see
  // a failed join, and keeps its address pinged for as long.
  Duration forget_after = 60s;
};

}  // namespace gyre
