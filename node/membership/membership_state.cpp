// What this node tells the others about itself.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "node/membership/membership.hpp"

namespace gyre {

// The ring has the last word on a member's weight, and on the place that a replacement takes.
void Membership::follow_profile(const Ring& ring) {
  Profile profile = identity_.profile;
  if (const Member* self = find_member(ring.members, identity_.id)) {
    profile = self->profile;
    if (const auto given = std::exchange(description_.weight, {});
        given && given != profile.weight) {
      warn(fmt::format("--weight {} is ignored: `gyre reweight` has made this node's weight {}",
                       *given, profile.weight));
    }
  } else if (const Member* dead = find_member(ring.members, description_.replaces)) {
    profile = inherited_profile(description_, profile.host, *dead);
  }
  if (profile == identity_.profile && identity_.address == self_.address) return;
  identity_.profile = std::move(profile);
  identity_.address = self_.address;
  publish_identity();
}

void Membership::publish_sync(Epoch synced_epoch, const Transfer& transfer) {
  const bool news = synced_epoch != self_.synced_epoch;
  self_.synced_epoch = synced_epoch;
  self_.transfer = transfer;
  if (!gossiper_) return;
  gossiper_->update_self(self_);
  if (!news) return;
  announce();
  nudge_driver();
}

void Membership::publish_load(std::uint64_t bytes) {
  self_.load_bytes = bytes;
  if (gossiper_) gossiper_->update_self(self_);
}

void Membership::publish_health(bool mending, bool unmendable, bool disk_full) {
  const auto health = std::tuple(mending, unmendable, disk_full);
  auto published = std::tie(self_.mending, self_.unmendable, self_.disk_full);
  if (health == published) return;
  if (disk_full && !self_.disk_full) {
    warn(
        "the disk is nearly full, so this node takes no more data. Free some space, delete keys "
        "or add nodes; it then catches up by itself.");
  } else if (self_.disk_full && !disk_full) {
    context_.runtime.log(Severity::info, "the disk has room again");
  }
  published = health;
  if (!gossiper_) return;
  gossiper_->update_self(self_);
  announce();
}

void Membership::request(const std::vector<ChangeRequest>& requests, Task done) {
  for (const ChangeRequest& request : requests) {
    add_request(identity_.requests, request);
    identity_.reweighted = identity_.reweighted || request.kind == ChangeRequest::Kind::reweight;
  }
  publish_identity([this, done = std::move(done)]() mutable {
    announce();
    done();
  });
}

// By the ballot clock, the later of two settings wins even if its node had not heard of the other.
void Membership::set_stream_limit(std::uint64_t bytes_per_second, Task done) {
  const auto version = std::max(identity_.stream_limit.version + 1, context_.standing.counter());
  identity_.stream_limit = {std::min(version, StreamLimit::kMostVersion - 1), bytes_per_second};
  host_.on_stream_limit(bytes_per_second);
  request({}, std::move(done));
}

// Others hear of it only once it is synced, so that a restart never takes back what they acted on.
void Membership::publish_identity(Task done) {
  context_.store.when_synced(save(context_.store, identity_),
                             [this, saved = identity_, done = std::move(done)]() mutable {
                               self_.profile = std::move(saved.profile);
                               self_.requests = std::move(saved.requests);
                               self_.stream_limit = saved.stream_limit;
                               gossiper_->update_self(self_);
                               done();
                             });
}

}  // namespace gyre
