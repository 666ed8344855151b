#pragma once

#include <span>
#include <stdexcept>

#include "node/core/admin.hpp"
#include "node/core/reports.hpp"

// What the verbs of `GYRE.ADMIN` share.
namespace gyre {

// Thrown with the cause and the remedy, before `done` has been used.
struct Refused : std::runtime_error {
  using runtime_error::runtime_error;
};

struct AdminRequest {
  const Administered& node;
  std::span<const std::string> arguments;
  Callback<AdminReply> done;
};

AdminReply success(const Json& report);

// An argument, made fit for a message.
std::string in_quotes(std::string_view text);

// Refused before the node has a ring.
ClusterView view_of(const Administered& node);

}  // namespace gyre
