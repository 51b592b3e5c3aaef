#include <nlohmann/json.hpp>

#include "../engine/simulation.hpp"
#include "supd/snapshot/engine.hpp"
#include "supd/spec/diff.hpp"

using namespace supd;
using namespace supd::test;

namespace supd::test {

struct TreeAndState {
    spec::Tree tree;
    engine::State state;
};

struct Chain {
    std::shared_ptr<const std::string> text;
    std::shared_ptr<const Chain> next;
    SUPD_FIELDS(text, next);
};

void fields(snapshot::Archive& a, TreeAndState& both) {
    a("tree", both.tree);
    a("state", both.state);
}

}  // namespace supd::test

namespace {

// In the middle of a group restart, a command and a reload, so that every queue has something in it.
std::string busy_snapshot() {
    const std::string file = R"(
        supervisor.root = { strategy = "rest_for_one", children = ["a", "pool", "b"] }
        supervisor.pool = { strategy = "simple_one_for_one", children = ["w"], instances = 1 }
        worker.a = { monitors = ["b"] }
        worker.w = {}
        worker.b = {)";
    Simulation sim{file + " command = 'old' }"};
    sim.always("b", ignores_stop);
    sim.boot();
    sim.command(request::Spawn{.pool = "pool", .args = {"-v"}});
    sim.command(request::Link{.names = {"w@1", "w@2"}});
    sim.crash("a", 0s);
    sim.reload(file + " command = 'new' }", 0s);
    engine::State state = sim.state();
    return snapshot::save(state);
}

std::string complaint_about(std::string_view text) {
    engine::State state;
    const Result<> loaded = snapshot::load(text, state);
    return loaded ? "" : loaded.error().message;
}

}  // namespace

// tests/unit/config/key_tables.cpp checks that each key survives.
TEST_CASE("a tree comes back, and what was shared is shared again") {
    TreeAndState saved{tree_of(R"(
        daemon.log_format = "json"
        supervisor.pool = { strategy = "simple_one_for_one", children = ["w"], instances = 2 }
        worker.w = { command = "a ${instance:id} | b", env = { K = "é" }, listen = ["unix:/u"] }
        worker.x = { command = "x", health = { unix = "/h" } })")};
    saved.state = engine::Engine{saved.tree.root}.state();
    TreeAndState loaded;
    REQUIRE(snapshot::load(snapshot::save(saved), loaded));

    CHECK(loaded.tree.daemon == saved.tree.daemon);
    CHECK(loaded.tree.root == loaded.state.nodes.front().spec);
    CHECK(spec::diff(*saved.tree.root, *loaded.tree.root).empty());
    CHECK(snapshot::save(loaded) == snapshot::save(saved));

    // The release's spellings.
    const std::string text = snapshot::save(saved);
    CHECK(text.find(R"("surroundings":)") != std::string::npos);
    CHECK(text.find(R"({"kind":"unix","address":"/u"})") != std::string::npos);
    CHECK(text.find(R"({"kind":"unix","target":"/h")") != std::string::npos);
    CHECK(text.find(R"("cgroup":"auto")") != std::string::npos);
}

TEST_CASE("a string holds any bytes") {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
    std::string loaded;
    REQUIRE(snapshot::load(snapshot::save(bytes), loaded));
    CHECK(loaded == bytes);
}

TEST_CASE("a field that a snapshot lacks keeps its value, and one that is unknown is passed over") {
    engine::Run run{1, 2};
    REQUIRE(snapshot::load(R"({"value": {"serial": 7, "colour": "red"}, "shared": []})", run));
    CHECK(run == engine::Run{1, 7});
}

TEST_CASE("a broken snapshot is refused, with the place and the cause") {
    const std::string text = busy_snapshot();
    const auto changed = [&](const std::string& path, const nlohmann::json& value) {
        nlohmann::json json = nlohmann::json::parse(text);
        json.at(nlohmann::json::json_pointer{path}) = value;
        return complaint_about(json.dump());
    };
    CHECK(complaint_about(text).empty());
    CHECK(complaint_about(text.substr(0, text.size() / 2)) == "this is not a snapshot, or only part of one");
    CHECK(changed("/value/nodes/1/phase", "asleep") ==
          "snapshot.nodes[1].phase: expected down, starting, running or stopping");
    CHECK(changed("/value/nodes/1/parent", 99) ==
          "snapshot: root breaks the rule that its children are its own");
    CHECK(changed("/value/nodes/1/spec", 0) ==
          "snapshot.nodes[1].spec: expected a shared object of another type");
    CHECK(complaint_about(
              R"({"value": {"nodes": [{"spec": 0}]}, "shared": [{"supervisor": 1}, {"children": [0]}]})")
              .ends_with("nest less deeply"));
}

TEST_CASE("damaged bytes can neither give a pointer to another type, nor nest without end") {
    using namespace std::string_view_literals;
    Chain chain;
    REQUIRE(snapshot::load_binary("\1\1a\1\2\0\0"sv, chain));
    CHECK(chain.next->text == chain.text);
    CHECK_FALSE(snapshot::load_binary("\1\1a\2"sv, chain));

    std::string endless;
    for (int level = 0; level < 100'000; ++level) endless += "\0\0\1"sv;
    CHECK_FALSE(snapshot::load_binary(endless, chain));
}

TEST_CASE("whichever number of a state is changed, it is refused or the engine can run on") {
    nlohmann::json json = nlohmann::json::parse(busy_snapshot());
    size_t refused = 0;
    const nlohmann::json leaves = json["value"].flatten();
    for (const auto& each : leaves.items()) {
        const std::string& path = each.key();
        const nlohmann::json& value = each.value();
        if (!value.is_number() && !value.is_boolean()) continue;
        nlohmann::json& leaf = json["value"][nlohmann::json::json_pointer{path}];
        leaf = value.is_boolean() ? nlohmann::json(!value.get<bool>())
                                  : nlohmann::json(value.get<uint64_t>() ^ 5);
        engine::State state;
        if (snapshot::load(json.dump(), state)) {
            sim::World world{state, Time{1s}, [](const engine::Node&) { return sim::Behaviour{}; },
                             [](const auto&, const auto&) {}};
            CHECK_MESSAGE(world.settle(1000), path);
        } else {
            ++refused;
        }
        leaf = value;
    }
    CHECK(refused > 50);
}

TEST_CASE("runs of zeros of any length survive the binary form, and a part of that form is refused") {
    using Values = std::pair<std::vector<uint32_t>, std::vector<std::string>>;
    for (size_t count = 0; count < 40; ++count) {
        Values saved{std::vector<uint32_t>(count), {"", std::string(count, '\0'), "", "a"}};
        saved.first.push_back(static_cast<uint32_t>(count % 2));
        std::string bytes;
        snapshot::append_binary(bytes, saved);
        Values loaded;
        REQUIRE(snapshot::load_binary(bytes, loaded));
        CHECK(loaded == saved);
        for (size_t size = 0; size < bytes.size(); ++size)
            CHECK_FALSE(snapshot::load_binary(std::string_view{bytes}.substr(0, size), loaded));
    }
}
