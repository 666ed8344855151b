#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ring/requests.hpp"
#include "storage/record.hpp"
#include "storage/store.hpp"

// What a node keeps about itself, beside the data and in the same order of writes.
namespace gyre {

struct Identity {
  NodeId id;
  std::uint32_t boot = 0;
  std::string cluster_name;
  Profile profile;
  bool reweighted = false;          // So the weight that it is started with may be out of date.
  std::optional<Parting> expelled;  // It was put out in its absence.
  std::string address;              // Where it last ran as part of a cluster.
  std::vector<ChangeRequest> requests;
  StreamLimit stream_limit;
  GYRE_FIELDS(id, boot, cluster_name, profile, reweighted, expelled, address, requests,
              stream_limit)
};

// Where another node was last seen, so that a restart does not depend on the seeds.
struct Contact {
  NodeId id;
  std::string address;
  GYRE_FIELDS(id, address)

  bool operator==(const Contact&) const = default;
};

// This node's part in choosing the ring that follows the epoch of `promised`.
struct RingBallots {
  Ballot promised;
  Ballot accepted;
  std::optional<Ring> ring;
  // Recoveries are accepted beside that ring: whose, and the highest epoch among them.
  std::vector<MemberNumber> recoverers;
  Epoch leap = 0;
  GYRE_FIELDS(promised, accepted, ring, recoverers, leap)
};

// No promise to a partition's coordinator has had a higher counter.
struct PromiseCeiling {
  std::uint64_t counter = 0;
  GYRE_FIELDS(counter)
};

// No head purged here, or by those that this node took ranges from, had a later change.
struct PurgeFloor {
  Ballot ballot;
  GYRE_FIELDS(ballot)
};

// The last joint epochs in which this node emptied, and then filled, the ranges that it gains.
struct HandoffMarks {
  Epoch wiped = 0;
  Epoch synced = 0;
  GYRE_FIELDS(wiped, synced)
};

// Those never saved are as constructed: a zero id, epoch 0, and so on.
struct Notes {
  Identity identity;
  Ring ring;
  std::vector<Contact> contacts;
  RingBallots ring_ballots;
  PromiseCeiling ceiling;
  PurgeFloor purge_floor;
  HandoffMarks handoff;
};

// Fails the store, having written nothing, if a note is damaged or of an unknown format.
void load_notes(Store& store, Callback<Notes> done);

Store::Sequence save(Store& store, const Identity& note);
Store::Sequence save(Store& store, const Ring& note);
Store::Sequence save(Store& store, const std::vector<Contact>& note);
Store::Sequence save(Store& store, const RingBallots& note);
Store::Sequence save(Store& store, const PromiseCeiling& note);
Store::Sequence save(Store& store, const PurgeFloor& note);
Store::Sequence save(Store& store, const HandoffMarks& note);

}  // namespace gyre
