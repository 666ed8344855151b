#pragma once

#include <filesystem>
#include <string>

namespace gyre {

// The CURVE key pair that all nodes of a cluster share, each key as 40 characters of Z85.
struct PeerKeys {
  std::string public_key;
  std::string secret_key;
};

struct Secrets {
  PeerKeys peer_keys;
  std::string password;
};

// Both throw std::runtime_error with the cause and the remedy. Existing secrets are never replaced.
void create_secrets(const std::filesystem::path& directory);
Secrets load_secrets(const std::filesystem::path& directory);

// For clients, which need not hold the nodes' keys. Throws as load_secrets does.
std::string load_password(const std::filesystem::path& directory);

}  // namespace gyre
