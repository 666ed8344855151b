#pragma once

#include <istream>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gyre {

// Results go to `out`; errors, questions and progress to `err`.
struct Console {
  std::istream& in;
  std::ostream& out;
  std::ostream& err;
  bool in_is_terminal = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
};

// The command was asked for wrongly, so nothing was tried. Any other exception means it failed.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Asks whether to go on despite `warning`, and throws unless the answer is yes.
void confirm(const Console& console, std::string_view warning);

// An environment variable's value. An empty one counts as unset.
std::optional<std::string> read_variable(const std::string& name);

// Writes control characters other than those in `kept` as \xNN, so that text cannot steer a
// terminal or forge a line.
std::string printable(std::string_view text, std::string_view kept = "");

}  // namespace gyre
