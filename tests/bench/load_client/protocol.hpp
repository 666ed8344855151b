#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::bench {

struct Request {
  // For the last five, `key` names a member, and chooses its collection.
  enum class Kind {
    get,
    set,
    increment,
    reset_counter,
    read_counter,
    authenticate,
    hset,
    lpush,
    zadd,
    zscore,
    znewest
  } kind;
  std::uint64_t key = 0;
  std::uint64_t salt = 0;

  bool writes() const {
    return kind != Kind::get && kind != Kind::read_counter && kind != Kind::authenticate &&
           kind != Kind::zscore && kind != Kind::znewest;
  }
};

// What the connections of a run have found, together.
struct Tally {
  void count_error(std::string_view reply) {
    if (errors++ == 0) first_error = reply.substr(0, 200);
  }

  std::uint64_t errors = 0;
  std::string first_error;
  // One for each increment sent: whether a reply has given that count.
  std::vector<bool> counts_seen;
};

// Encodes one connection's requests and checks their replies. Does no I/O. A wrong reply goes to
// the Tally, and a broken conversation throws.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Appends a pipeline to `output`. The one before must have been answered.
  virtual void send(std::span<const Request> requests, std::string& output) = 0;

  // Returns how much of `input` it has used. May append to `output`.
  virtual std::size_t receive(std::string_view input, std::string& output) = 0;

  virtual bool answered() const = 0;
};

struct RespSettings {
  std::size_t value_size = 0;
  // When to follow writes with WAITAOF 1 1 0.
  enum class Wait { never, per_write, per_pipeline } wait = Wait::never;
  std::string password;
  std::uint64_t collections = 1;
  std::uint64_t members = 1;  // In all of them.
};

struct EtcdSettings {
  std::size_t value_size = 0;
  // Whether a pipeline, which must then be all writes, goes as one transaction.
  bool transactions = false;
};

std::unique_ptr<Protocol> make_resp(const RespSettings& settings, Tally& tally);

// etcd's gRPC service KV, with a stream for each request. Takes only `get` and `set`.
std::unique_ptr<Protocol> make_etcd(const EtcdSettings& settings, Tally& tally);

}  // namespace gyre::bench
