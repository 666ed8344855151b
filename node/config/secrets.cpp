#include "node/config/secrets.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sodium.h>
#include <unistd.h>
#include <zmq.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace gyre {
namespace {

namespace fs = std::filesystem;

constexpr auto kPublicKeyFile = "peer.public";
constexpr auto kSecretKeyFile = "peer.secret";
constexpr auto kPasswordFile = "password";
constexpr std::size_t kKeyLength = 40;
constexpr std::size_t kLargestFile = 4096;

// Room for a key in Z85 and its terminator.
using KeyText = std::array<char, kKeyLength + 1>;

std::string shown(const fs::path& path) {
  return absl::Utf8SafeCHexEscape(path.string());
}

std::string last_error() {
  return std::generic_category().message(errno);
}

[[noreturn]] void cannot_create(const fs::path& path, const std::string& cause) {
  throw std::runtime_error(fmt::format("cannot create {}: {}. Choose a directory you can write to.",
                                       shown(path), cause));
}

[[noreturn]] void cannot_use(const fs::path& path, const std::string& cause) {
  throw std::runtime_error(
      fmt::format("cannot use {}: {}. Copy the secrets directory from a node of the cluster, or "
                  "make one for a new cluster with `gyre keygen DIR`.",
                  shown(path), cause));
}

// The file is private from its first moment, which a stream followed by chmod would not give.
void write_private_line(const fs::path& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) cannot_create(path, last_error());
  const std::string line = text + '\n';
  const bool written =
      write(file, line.data(), line.size()) == std::ssize(line) && fsync(file) == 0;
  const std::string cause = last_error();
  close(file);
  if (!written) cannot_create(path, cause);
}

// Editors add byte order marks, carriage returns and blank lines; none is part of a secret.
std::string read_line(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string content(kLargestFile + 1, '\0');
  file.read(content.data(), std::ssize(content));
  if (!file.is_open() || file.bad()) cannot_use(path, last_error());
  content.resize(static_cast<std::size_t>(file.gcount()));
  if (content.size() > kLargestFile) cannot_use(path, "it is longer than 4 KiB");

  std::string line(absl::StripAsciiWhitespace(absl::StripPrefix(content, "\xEF\xBB\xBF")));
  if (line.empty()) cannot_use(path, "it is empty");
  if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
    cannot_use(path, "it must hold one line of UTF-8 text");
  }
  return line;
}

std::string read_key(const fs::path& path) {
  std::string key = read_line(path);
  std::array<std::uint8_t, crypto_box_SECRETKEYBYTES> bytes{};
  if (key.size() != kKeyLength || zmq_z85_decode(bytes.data(), key.c_str()) == nullptr) {
    cannot_use(path, "it does not hold a key of 40 Z85 characters");
  }
  return key;
}

// Hexadecimal, so that it needs no quoting in a shell or a redis:// URL.
std::string random_password() {
  std::string bytes(24, '\0');
  randombytes_buf(bytes.data(), bytes.size());
  return absl::BytesToHexString(bytes);
}

}  // namespace

void create_secrets(const fs::path& directory) {
  std::error_code error;
  for (const auto* name : {kPublicKeyFile, kSecretKeyFile, kPasswordFile}) {
    if (fs::exists(fs::symlink_status(directory / name, error))) {
      throw std::runtime_error(
          fmt::format("{} already exists, and a cluster may depend on it. Use these secrets, or "
                      "choose another directory.",
                      shown(directory / name)));
    }
  }

  KeyText public_key{};
  KeyText secret_key{};
  if (sodium_init() < 0 || zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) {
    throw std::runtime_error(
        "cannot make a CURVE key pair. Install a libzmq built with libsodium.");
  }

  fs::create_directories(directory, error);
  if (error) cannot_create(directory, error.message());
  // A directory that holds other things, such as a home or /tmp, is not ours to close.
  if (fs::is_empty(directory, error)) fs::permissions(directory, fs::perms::owner_all, error);
  if (error) cannot_create(directory, error.message());

  write_private_line(directory / kPublicKeyFile, public_key.data());
  write_private_line(directory / kSecretKeyFile, secret_key.data());
  write_private_line(directory / kPasswordFile, random_password());
}

Secrets load_secrets(const fs::path& directory) {
  Secrets secrets{{read_key(directory / kPublicKeyFile), read_key(directory / kSecretKeyFile)},
                  load_password(directory)};
  KeyText derived{};
  if (zmq_curve_public(derived.data(), secrets.peer_keys.secret_key.c_str()) != 0 ||
      secrets.peer_keys.public_key != derived.data()) {
    cannot_use(directory,
               fmt::format("{} and {} are not one key pair", kPublicKeyFile, kSecretKeyFile));
  }
  return secrets;
}

std::string load_password(const fs::path& directory) {
  return read_line(directory / kPasswordFile);
}

}  // namespace gyre
