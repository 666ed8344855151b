#include <fmt/format.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <span>

#include "tests/fuzz/target.hpp"

// What libFuzzer calls. It leaves options that begin with two dashes to us:
//   --target=NAME   which target to run
//   --seeds=DIR     first write that target's seeds there
namespace gyre::fuzz {
namespace {

const Target* chosen = nullptr;

std::string_view option(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

void set_up(std::span<char*> arguments) {
  std::vector<std::string_view> names;
  for (const Target* target : kTargets) {
    names.push_back(target->name);
    if (target->name == option(arguments, "--target=")) chosen = target;
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "--target= must name one of: {}\n", fmt::join(names, " "));
    std::exit(2);
  }
  const std::string_view directory = option(arguments, "--seeds=");
  if (directory.empty()) return;
  std::size_t count = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(fmt::format("{}/seed-{}", directory, ++count), std::ios::binary) << seed;
  }
}

}  // namespace
}  // namespace gyre::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  gyre::fuzz::set_up({*argv, static_cast<std::size_t>(*argc)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  gyre::fuzz::chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
