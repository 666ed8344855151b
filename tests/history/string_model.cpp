#include "tests/history/string_model.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <map>
#include <utility>

namespace gyre::model {
namespace {

using Verb = Command::Verb;

// Like Redis, accepts only the form in which the number would be printed.
std::optional<std::int64_t> to_integer(const std::string& text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (std::to_string(number) != text) return std::nullopt;
  return number;
}

bool parse_set_options(const std::vector<std::string>& words, Command& command) {
  for (std::size_t i = 3; i < words.size(); ++i) {
    const std::string option = boost::to_upper_copy(words[i]);
    if (option == "NX") {
      command.if_absent = true;
    } else if (option == "XX") {
      command.if_present = true;
    } else if (option == "GET") {
      command.returns_old = true;
    } else {
      return false;
    }
  }
  return !(command.if_absent && command.if_present);
}

Step set(const Command& command, const Value& value) {
  const bool allowed = value ? !command.if_absent : !command.if_present;
  const Value status = allowed ? Value("OK") : std::nullopt;
  return {allowed ? Value(command.text) : value, command.returns_old ? value : status};
}

Step increment(const Command& command, const Value& value) {
  const auto number = to_integer(value.value_or("0"));
  std::int64_t sum = 0;
  if (!number || __builtin_add_overflow(*number, command.amount, &sum)) {
    return {.value = value, .error = true};
  }
  return {std::to_string(sum), std::to_string(sum)};
}

}  // namespace

std::optional<Command> parse(const std::vector<std::string>& words) {
  static const std::map<std::string, std::pair<Verb, std::size_t>> verbs_and_lengths{
      {"GET", {Verb::get, 2}},       {"SET", {Verb::set, 3}},       {"DEL", {Verb::del, 2}},
      {"GETDEL", {Verb::getdel, 2}}, {"INCR", {Verb::incr, 2}},     {"INCRBY", {Verb::incr, 3}},
      {"APPEND", {Verb::append, 3}}, {"STRLEN", {Verb::strlen, 2}}, {"EXISTS", {Verb::exists, 2}}};
  if (words.empty()) return std::nullopt;
  const auto found = verbs_and_lengths.find(boost::to_upper_copy(words[0]));
  if (found == verbs_and_lengths.end()) return std::nullopt;
  const auto [verb, length] = found->second;
  if (words.size() < length || (words.size() > length && verb != Verb::set)) return std::nullopt;

  Command command{.verb = verb, .key = words[1]};
  if (verb == Verb::incr) {
    const auto amount = to_integer(length == 3 ? words[2] : "1");
    if (!amount) return std::nullopt;
    command.amount = *amount;
  } else if (length == 3) {
    command.text = words[2];
  }
  if (!parse_set_options(words, command)) return std::nullopt;
  return command;
}

Step apply(const Command& command, const Value& value) {
  switch (command.verb) {
    case Verb::get:
      return {value, value};
    case Verb::set:
      return set(command, value);
    case Verb::del:
      return {std::nullopt, value ? "1" : "0"};
    case Verb::getdel:
      return {std::nullopt, value};
    case Verb::incr:
      return increment(command, value);
    case Verb::append: {
      const std::string longer = value.value_or("") + command.text;
      return {longer, std::to_string(longer.size())};
    }
    case Verb::strlen:
      return {value, std::to_string(value ? value->size() : 0)};
    case Verb::exists:
      return {value, value ? "1" : "0"};
  }
  return {};
}

}  // namespace gyre::model
