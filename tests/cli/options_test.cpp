#include "node/cli/dev_plan.hpp"
#include "ring/support/random.hpp"
#include "tests/cli/tool.hpp"
#include "tests/process/mentions.hpp"
#include "tests/process/scratch.hpp"

namespace gyre {
namespace {

namespace fs = std::filesystem;

NodeOptions accepted(const Words& arguments) {
  const ToolRun run = run_tool(arguments);
  INFO(run.err);
  REQUIRE(run.status == 0);
  return run.node;
}

std::string usage_error(const Words& arguments) {
  const ToolRun run = run_tool(arguments);
  CAPTURE(arguments, run.err);
  REQUIRE(run.status == 2);
  REQUIRE(run.out.empty());
  return run.err;
}

Words layout(const DevPlan& plan) {
  Words nodes;
  for (const auto& node : plan.nodes) {
    nodes.push_back(node.name + ' ' + std::to_string(node.address.port) + ' ' + node.rack);
  }
  return nodes;
}

TEST_CASE("the tombstone grace is a duration of up to 30 days, and at least a second") {
  const auto grace = [](const std::string& text) {
    return accepted({"node", "--data-dir=d", "--tombstone-grace=" + text}).tombstone_grace;
  };
  CHECK(accepted({"node", "--data-dir=d"}).tombstone_grace == 60s);
  CHECK(grace("0") == 1s);
  CHECK(grace("500ms") == 1s);
  CHECK(grace("2500ms") == 2500ms);
  CHECK(grace("1h30m") == 90min);
  CHECK(grace("720h") == 720h);
  for (const std::string text : {"60", "-1s", "721h", "inf", "soon"}) {
    CHECK_THAT(usage_error({"node", "--data-dir=d", "--tombstone-grace=" + text}),
               mentions("--tombstone-grace") && mentions("as in 500ms"));
  }
  CHECK_THAT(usage_error({"dev", "--tombstone-grace=60"}), mentions("as in 500ms"));

  const ScratchDirectory directory;
  const Words from_file{"node", "--data-dir=d", "--config",
                        directory.write("c", "tombstone-grace = '5m'")};
  CHECK(accepted(from_file).tombstone_grace == 5min);
  const ScopedVariable variable("GYRE_TOMBSTONE_GRACE", "2s");
  CHECK(accepted(from_file).tombstone_grace == 2s);
}

TEST_CASE("an address has one spelling") {
  CHECK(parse_address("10.0.0.1:7000").text() == "10.0.0.1:7000");
  CHECK(parse_address("DB-1.Example").text() == "db-1.example:7379");
  CHECK(parse_address("[0:0::1]:7000") == Address{"::1", 7000});
  CHECK(parse_address("::1").text() == "[::1]:7379");
  CHECK(parse_address("[::1]").text() == "[::1]:7379");
  CHECK(parse_address("h:55535").peer_port() == 65535);
}

TEST_CASE("a bad address is refused with the cause") {
  for (const auto* text : {"h:0", "h:55536", "h:", "h:+1", "h:1x", "h:99999999999", "[::1]:x"}) {
    CHECK_THROWS_WITH(parse_address(text), mentions("1 to 55535"));
  }
  for (const auto* text : {"", ":7379", "7379"}) {
    CHECK_THROWS_WITH(parse_address(text), mentions("host is missing"));
  }
  for (const auto* text : {"[::1", "[::1]7", "[name]:1", "a:b:c", "a b:1", "a;b:1", "*:1"}) {
    CHECK_THROWS_AS(parse_address(text), std::invalid_argument);
  }
  CHECK_THROWS_WITH(parse_address("redis://h:1"), mentions("not a URL"));
  CHECK_THROWS_WITH(parse_address("a\nb"), mentions("a\\nb"));
}

TEST_CASE("whatever parses as an address parses back from its text") {
  const Words pieces{"[", "]", ":", "::", "1", "7379", "aB", ".", "-", "%", " ", "fe80"};
  Random random(3);
  int parsed = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string text;
    for (auto left = random.below(7); left > 0; --left) text += random.pick(pieces);
    Address address;
    try {
      address = parse_address(text);
    } catch (const std::invalid_argument&) {
      continue;
    }
    ++parsed;
    CAPTURE(text);
    REQUIRE(parse_address(address.text()) == address);
  }
  CHECK(parsed > 300);
}

TEST_CASE("keygen makes private, fresh secrets and never replaces them") {
  const ScratchDirectory scratch;
  accepted({"keygen", scratch / "a/b"});
  accepted({"keygen", scratch / "c"});
  CHECK(fs::status(scratch / "a/b").permissions() == fs::perms::owner_all);
  for (const auto& file : fs::directory_iterator(scratch / "a/b")) {
    CHECK(file.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
  const Secrets first = load_secrets(scratch / "a/b");
  const Secrets second = load_secrets(scratch / "c");
  CHECK(first.password.size() == 48);
  CHECK(first.password != second.password);
  CHECK(first.peer_keys.secret_key != second.peer_keys.secret_key);

  const ToolRun again = run_tool({"keygen", scratch / "c"});
  CHECK(again.status == 1);
  CHECK_THAT(again.err, mentions("already exists"));
  CHECK(load_password(scratch / "c") == second.password);
}

TEST_CASE("secrets load however an editor saved them, unless they are damaged") {
  const ScratchDirectory scratch;
  create_secrets(scratch / "s");
  create_secrets(scratch / "other");
  const Secrets made = load_secrets(scratch / "s");
  scratch.write("s/password", "\xEF\xBB\xBF" + made.password + "\r\n\r\n");
  scratch.write("s/peer.public", made.peer_keys.public_key);
  scratch.write("s/peer.secret", made.peer_keys.secret_key + " \r\n\n");
  const Secrets loaded =
      accepted({"node", "--data-dir", "d", "--secrets", scratch / "s"}).secrets.value_or(Secrets{});
  CHECK(loaded.password == made.password);
  CHECK(loaded.peer_keys.public_key == made.peer_keys.public_key);
  CHECK(loaded.peer_keys.secret_key == made.peer_keys.secret_key);

  const auto refusal = [&](const std::string& file, const std::string& content) {
    scratch.write("s/" + file, content);
    const ToolRun run = run_tool({"node", "--data-dir", "d", "--secrets", scratch / "s"});
    CHECK(run.status == 1);
    return run.err;
  };
  CHECK_THAT(refusal("peer.public", read_file(scratch / "other/peer.public")),
             mentions("not one key pair"));
  CHECK_THAT(refusal("password", "\n"), mentions("empty"));
  CHECK_THAT(refusal("password", "one\ntwo\n"), mentions("one line"));
  CHECK_THAT(refusal("peer.secret", "short"), mentions("40 Z85"));
  CHECK_THAT(refusal("peer.secret", std::string(40, '\xff')), mentions("40 Z85"));
  CHECK_THROWS_WITH(load_secrets(scratch / "absent"), mentions("gyre keygen"));
}

TEST_CASE("flags fill the node's options, and those left out stay unset") {
  const NodeOptions bare = accepted({"node", "--data-dir", "d"});
  CHECK_FALSE(bare.threads);
  CHECK(accepted({"node", "--data-dir=d", "--threads=4"}).threads == 4U);
  CHECK(bare.listen.text() == "127.0.0.1:7379");
  CHECK_FALSE((bare.rack || bare.weight || bare.secrets || bare.verbose || bare.plaintext_clients));

  const NodeOptions full = accepted({"node", "--data-dir=d", "--listen=[::]:1", "--advertise=me:2",
                                     "--seeds=a:1, b:2,a:1", "--seeds=[::1]", "--cluster-name=c",
                                     "--dc=eu", "--rack=r", "--host-name=h", "--weight=1.5",
                                     "--cache-size=2GiB", "--plaintext-clients", "--verbose"});
  CHECK(full.data_dir == "d");
  CHECK(full.listen == Address{"::", 1});
  CHECK(full.advertise == Address{"me", 2});
  CHECK(full.seeds == std::vector<Address>{{"a", 1}, {"b", 2}, {"::1", 7379}});
  CHECK(full.cluster_name == "c");
  CHECK(full.dc == "eu");
  CHECK(full.rack == "r");
  CHECK(full.host_name == "h");
  CHECK(full.weight == 1.5);
  CHECK(full.cache_bytes == std::size_t{2} << 30U);
  CHECK((full.plaintext_clients && full.verbose));
}

TEST_CASE("a flag beats a variable, which beats the file") {
  const ScratchDirectory scratch;
  const ScopedVariable config("GYRE_CONFIG", scratch.write("node.toml",
                                                           "\xEF\xBB\xBF"
                                                           "data_dir = 'data'\r\n"
                                                           "seeds = ['a:1', 'b:2']\r\n"
                                                           "weight = 2\r\n"
                                                           "cache-size = '64 mib'\r\n"
                                                           "verbose = true\r\n"
                                                           "plaintext-clients = true\r\n"
                                                           "dc = 'file'\r\n"
                                                           "rack = 'file'\r\n"
                                                           "host-name = 'file'\r\n"));
  const ScopedVariable rack("GYRE_RACK", "variable");
  const ScopedVariable host("GYRE_HOST_NAME", "variable");
  const ScopedVariable verbose("GYRE_VERBOSE", "0");
  const NodeOptions options =
      accepted({"node", "--host-name", "flag", "--plaintext-clients=false"});
  CHECK(options.dc == "file");
  CHECK(options.rack == "variable");
  CHECK(options.host_name == "flag");
  CHECK(options.data_dir == scratch / "data");
  CHECK(options.seeds.size() == 2);
  CHECK(options.weight == 2.0);
  CHECK(options.cache_bytes == std::size_t{64} << 20U);
  CHECK_FALSE(options.verbose);
  CHECK_FALSE(options.plaintext_clients);
}

TEST_CASE("the node to replace is named by a flag, a variable or the file") {
  const auto id = [](std::uint64_t number) { return make_uuid<NodeId>(number, number); };
  const ScratchDirectory scratch;
  Words command{"node", "--data-dir=d", "--config",
                scratch.write("c", "replace = '" + to_string(id(1)) + "'")};
  CHECK(accepted(command).replace == id(1));
  const ScopedVariable variable("GYRE_REPLACE", to_string(id(2)));
  CHECK(accepted(command).replace == id(2));
  command.push_back("--replace=" + to_string(id(3)));
  CHECK(accepted(command).replace == id(3));
  CHECK_THAT(usage_error({"node", "--data-dir=d", "--replace=10.0.0.1:7379"}),
             mentions("--replace") && mentions("Host ID"));
}

TEST_CASE("a bad node option is a usage error that says where it came from") {
  CHECK_THAT(usage_error({"node"}), mentions("--data-dir"));
  for (const auto* weight : {"0", "-1", "nan", "inf", "1,5", "1001"}) {
    CHECK_THAT(usage_error({"node", "--data-dir=d", "--weight", weight}), mentions("--weight"));
  }
  for (const auto* count : {"0", "-1", "65", "1.5", "many"}) {
    CHECK_THAT(usage_error({"node", "--data-dir=d", "--threads", count}), mentions("--threads"));
  }
  for (const auto* size : {"512", "MiB", "-1GiB", "1.5GiB", "010MiB", "9 parsecs", "99EiB", ""}) {
    CHECK_THAT(usage_error({"node", "--data-dir=d", "--cache-size", size}),
               mentions("--cache-size"));
  }

  const ScratchDirectory scratch;
  const auto from_file = [&](const std::string& content) {
    return usage_error({"node", "--data-dir=d", "--config", scratch.write("n.toml", content)});
  };
  CHECK_THAT(from_file("\nrakc = 'a'"), mentions("n.toml line 2: rakc: unknown key"));
  CHECK_THAT(from_file("rack = r1"), mentions("n.toml line 1"));
  CHECK_THAT(from_file("rack = 1.10"), mentions("text in quotes"));
  CHECK_THAT(from_file("seeds = ['a:x']"), mentions("seeds: 'a:x'"));
  CHECK_THAT(from_file("host_name = 'a'\nhost-name = 'b'"), mentions("twice"));
  CHECK_THAT(usage_error({"node", "--config", scratch / "absent"}), mentions("No such file"));
  CHECK_THAT(usage_error({"node", "--config", scratch / "."}), mentions("directory"));

  const ScopedVariable verbose("GYRE_VERBOSE", "maybe");
  CHECK_THAT(usage_error({"node", "--data-dir=d"}), mentions("GYRE_VERBOSE"));
}

TEST_CASE("every command has help with an example, and wrong usage points to it") {
  const std::string overview = run_tool({"--help"}).out;
  for (const std::string& name : Words{"node",
                                       "dev",
                                       "keygen",
                                       "status",
                                       "ring",
                                       "info",
                                       "describecluster",
                                       "gossipinfo",
                                       "getendpoints",
                                       "tablestats",
                                       "toppartitions",
                                       "decommission",
                                       "removenode",
                                       "reweight",
                                       "abort",
                                       "recover",
                                       "setstreamthroughput",
                                       "getstreamthroughput",
                                       "get",
                                       "put",
                                       "del"}) {
    CHECK_THAT(overview, mentions("  " + name + ' '));
    const ToolRun help = run_tool({name, "--help"});
    CHECK(help.status == 0);
    CHECK_THAT(help.out, mentions("Example:\n  gyre " + name));
    CHECK_THAT(usage_error({name, "--nonsense"}), mentions("gyre " + name + " --help"));
  }
  CHECK_THAT(run_tool({"--version"}).out, Catch::Matchers::StartsWith("gyre "));
  CHECK_THAT(usage_error({}), mentions("status"));
  CHECK_THAT(usage_error({"stat\x1bus"}), mentions("stat\\x1bus"));
  CHECK_THAT(usage_error({"status", "--node", "a:b"}), mentions("--node"));
  CHECK_THAT(usage_error({"dev", "--nodes", "0"}), mentions("--nodes"));
}

TEST_CASE("gyre dev runs every earlier member, and never reuses one that is out") {
  const ScratchDirectory scratch;
  const fs::path data = scratch / "data";
  CHECK(layout(plan_dev_cluster({.data_dir = data})) ==
        Words{"node1 7379 r1", "node2 7380 r2", "node3 7381 r3"});
  CHECK_THROWS_AS(plan_dev_cluster({.data_dir = data, .port = 55535}), UsageError);

  for (const auto* name : {"node1", "node2", "node3"}) fs::create_directories(data / name);
  CHECK(plan_dev_cluster({.nodes = 1, .data_dir = data}).nodes.size() == 3);

  scratch.write("data/node3/DECOMMISSIONED", "");
  CHECK(layout(plan_dev_cluster({.data_dir = data})) == Words{"node1 7379 r1", "node2 7380 r2"});
  CHECK(layout(plan_dev_cluster({.nodes = 3, .data_dir = data})).back() == "node4 7382 r1");

  scratch.write("data/node1/REMOVED", "");
  CHECK(layout(plan_dev_cluster({.data_dir = data})) == Words{"node2 7380 r2"});
}

}  // namespace
}  // namespace gyre
