#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "node/commands/command.hpp"
#include "node/commands/keys.hpp"
#include "node/runtime/operation.hpp"

namespace gyre {

// The most bytes of values in one reply.
inline constexpr std::size_t kFullAllowance = 128 * kMiB;

// A checked request, with the state of its connection at that point.
struct Invocation {
  const Command* command = nullptr;
  Request args;
  std::uint32_t db = 0;
  Protocol protocol = Protocol::resp2;

  std::string_view first_partition() const;
  bool spans_partitions() const;

  // Adds the rows that hold its keys' entries.
  void name_rows(std::vector<std::string>& names) const;
};

// Runs a command whose keys all lie in one partition. Its result is the encoded reply.
class CommandOperation : public Operation, protected CommandCaller {
 public:
  CommandOperation(Invocation invocation, std::size_t allowance)
      : invocation_(std::move(invocation)), allowance_(allowance) {}

  Effect effect() const override;
  std::size_t size() const override { return invocation_.args.bytes(); }
  void name_rows(std::vector<std::string>& names) const override { invocation_.name_rows(names); }
  std::string execute(PartitionView& partition) const override;

  static void submit(Backend& backend, std::unique_ptr<CommandOperation> operation);

 protected:
  std::uint32_t db() const override { return invocation_.db; }
  bool grant(std::size_t /*bytes*/) const override { return true; }

  // The result is empty if grant() refused.
  std::string run(Keys& keys) const;

  Invocation invocation_;
  std::size_t allowance_;
};

// The error reply for an outcome other than `done`.
std::string failure_reply(Outcome outcome, std::string_view cause);

// The error reply for values past the full allowance.
std::string too_large_reply();

}  // namespace gyre
