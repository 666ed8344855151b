#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "node/commands/command.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// What only the socket's owner knows of a connection.
struct ClientOrigin {
  std::string address;
  bool cluster_aware = false;  // It came to the port for such clients.
  Task stop;  // Called from any thread, so it should only schedule Session::stop().
};

// The connections of all of a node's threads, for CLIENT LIST and CLIENT KILL.
class ClientDirectory {
 public:
  struct Card {
    ClientOrigin origin;
    Instant opened;
    std::string name;
    std::uint32_t db = 0;
    Protocol protocol = Protocol::resp2;
    bool no_evict = false;
    std::string library;
    std::string library_version;
  };

  // Makes the card if there is none.
  template <typename Edit>
  void edit(std::uint64_t id, Edit change) {
    const std::lock_guard lock(mutex_);
    change(cards_[id]);
  }

  void remove(std::uint64_t id) {
    const std::lock_guard lock(mutex_);
    cards_.erase(id);
  }

  template <typename Visit>
  void for_each(Visit visit) {
    const std::lock_guard lock(mutex_);
    for (auto& [id, card] : cards_) visit(id, card);
  }

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, Card> cards_;
};

}  // namespace gyre
