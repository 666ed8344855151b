#pragma once

#include <poll.h>

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "node/config/address.hpp"

namespace gyre {

// Many connections that send one script over and over, without waiting for replies.
class Crowd {
 public:
  struct Habits {
    std::size_t connections = 1;
    bool reads = true;  // Only replies of one line are counted rightly.
    std::uint64_t bytes_each = std::numeric_limits<std::uint64_t>::max();
  };

  // Each connection starts at one of the script's `commands`, which are all of one length.
  Crowd(const Address& node, std::string script, std::size_t commands, Habits habits);
  ~Crowd();
  Crowd(const Crowd&) = delete;
  Crowd& operator=(const Crowd&) = delete;

  // Sends and reads what it can, having waited briefly for the chance.
  void step();

  Habits habits;
  std::uint64_t replies = 0;
  std::uint64_t errors = 0;
  std::string first_error;
  std::size_t closed = 0;
  std::size_t reset = 0;

 private:
  struct Member {
    std::size_t start = 0;
    std::uint64_t sent = 0;
    bool within_line = false;
  };

  void receive(pollfd& socket, Member& member);
  void end(pollfd& socket, bool cleanly);

  std::string script_;
  std::vector<pollfd> sockets_;
  std::vector<Member> members_;
};

}  // namespace gyre
