#include "tests/history/history.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tests/history/search.hpp"

namespace gyre {
namespace {

using model::ParsedCall;
using model::SearchResult;
using Verb = model::Command::Verb;
using Verdict = SearchResult::Verdict;

// How many calls an explanation lists on either side of the one at fault.
constexpr std::ptrdiff_t kContext = 20;

std::string describe(const model::Value& value) {
  constexpr std::size_t kShown = 60;
  if (!value) return "nil";
  if (value->size() <= kShown) return fmt::format("{:?}", *value);
  return fmt::format("...{:?} ({} bytes)", value->substr(value->size() - kShown), value->size());
}

std::string describe(const Call& call) {
  std::string text = fmt::format("[{}, {}]", call.invoked, call.returned);
  for (const std::string& word : call.command) text += ' ' + describe(word);
  return text + " -> " + (call.status == Call::Status::unknown ? "unknown" : describe(call.reply));
}

std::ptrdiff_t position_of(const std::vector<ParsedCall>& calls, const Call* call) {
  return std::ranges::find(calls, call, &ParsedCall::call) - calls.begin();
}

// Searches only what follows the GET `anchor`, and lets the calls that overlap it be optional.
// That only allows more, so a violation here is one of the whole history.
SearchResult search_after(const std::vector<ParsedCall>& calls, const Call& anchor) {
  std::vector<ParsedCall> later;
  for (ParsedCall parsed : calls) {
    if (!parsed.optional && parsed.call->returned < anchor.invoked) continue;
    if (parsed.call->invoked <= anchor.returned) parsed.optional = true;
    later.push_back(std::move(parsed));
  }
  return search_order(later, anchor.reply);
}

// To prove a violation, every order of all that precedes it must fail. Where those are too many,
// the calls just before it often suffice.
SearchResult check_key(const std::vector<ParsedCall>& calls) {
  SearchResult whole = search_order(calls, std::nullopt);
  if (whole.verdict != Verdict::too_large) return whole;
  for (const std::ptrdiff_t distance : {40, 400}) {
    const auto start = std::max<std::ptrdiff_t>(position_of(calls, whole.stuck) - distance, 0);
    const auto anchor = std::find_if(calls.rend() - start, calls.rend(), [](const auto& parsed) {
      return !parsed.optional && parsed.command.verb == Verb::get;
    });
    if (anchor == calls.rend()) break;
    SearchResult part = search_after(calls, *anchor->call);
    if (part.verdict == Verdict::violated) return part;
  }
  return whole;
}

std::string explain(const std::string& key, const std::vector<ParsedCall>& calls,
                    const SearchResult& result) {
  std::string text = fmt::format(
      "key {:?} {}: no order found gets past {}\n"
      "The longest leaves the value {} (\\x1f stands for text that nobody read). Calls nearby:",
      key,
      result.verdict == Verdict::violated ? "is not linearizable"
                                          : "is undecided, as the search grew too large",
      describe(*result.stuck), describe(result.value));
  const std::ptrdiff_t stuck = position_of(calls, result.stuck);
  for (auto i = std::max<std::ptrdiff_t>(stuck - kContext, 0);
       i < std::min(stuck + kContext, std::ssize(calls)); ++i) {
    text += fmt::format("\n{} {}", i == stuck ? '>' : ' ', describe(*calls.begin()[i].call));
  }
  return text;
}

}  // namespace

std::optional<std::string> find_violation(const std::vector<Call>& history) {
  std::map<std::string, std::vector<ParsedCall>> by_key;
  for (const Call& call : history) {
    const auto command = model::parse(call.command);
    if (!command) return "the checker does not know the command in " + describe(call);
    if (call.status == Call::Status::replied && call.returned < call.invoked) {
      return "a call returned before it was invoked: " + describe(call);
    }
    if (call.status == Call::Status::not_applied) continue;
    by_key[command->key].push_back({&call, *command, call.status == Call::Status::unknown});
  }
  for (auto& [key, calls] : by_key) {
    std::ranges::stable_sort(calls, {}, [](const auto& parsed) { return parsed.call->invoked; });
    const SearchResult result = check_key(calls);
    if (result.verdict != Verdict::linearizable) return explain(key, calls, result);
  }
  return std::nullopt;
}

}  // namespace gyre
