#pragma once

#include <cstdint>
#include <vector>

#include "tests/history/history.hpp"
#include "tests/history/string_model.hpp"

namespace gyre::model {

struct ParsedCall {
  const Call* call = nullptr;
  Command command;
  bool optional = false;  // It may take effect at any time after it was invoked, or never.
};

struct SearchResult {
  enum class Verdict : std::uint8_t { linearizable, violated, too_large };

  Verdict verdict = Verdict::linearizable;

  // Otherwise: the call that the longest legal order could not get past, and the value by then.
  const Call* stuck = nullptr;
  Value value;
};

// Looks for a legal order of one key's calls, which must be sorted by the time of invocation.
SearchResult search_order(const std::vector<ParsedCall>& calls, const Value& initial);

}  // namespace gyre::model
