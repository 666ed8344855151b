#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ring/support/random.hpp"
#include "tests/commands/test_client.hpp"

namespace gyre {

// Random commands on a few keys: mostly sound, some on keys of the wrong type, and some mangled.
class CommandGenerator {
 public:
  explicit CommandGenerator(std::uint64_t seed);

  Words next();

  static Words keys();
  static Words command_names();

 private:
  void expand(std::string_view form, Words& words);
  std::string fill(std::string_view word);
  std::string one_of(std::string_view choices);
  std::string key(char type);
  std::string member();
  std::string value();
  void mangle(Words& words);

  Random random_;
  std::uint64_t members_;  // How many different ones there are.
  bool only_numbers_;
};

}  // namespace gyre
