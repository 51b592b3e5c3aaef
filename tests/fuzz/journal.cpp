// The journal's bytes change with every field that is added, so no input holds them. An input says what
// happens to a simulated tree, or what damage is done to the journal of one.

#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "../../supd/daemon/recovery.hpp"
#include "promises.hpp"
#include "supd/base/files.hpp"
#include "supd/base/unique_fd.hpp"
#include "supd/engine/query.hpp"
#include "supd/sim/world.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

namespace record = daemon::record;

constexpr std::string_view journalled_tree = R"(
    supervisor.root = { strategy = "rest_for_one", children = ["a", "pool", "b", "job"], intensity = 9 }
    supervisor.pool = { strategy = "simple_one_for_one", children = ["c"], instances = 1 }
    worker.a = { command = "a", ready = "notify", before_start = "a", after_exit = "a", links = ["b"] }
    worker.b = { command = "b", pid_file = "b", stop_command = "b", reload_command = "b" }
    worker.c = { command = "c", restart = "transient", monitors = ["a"] }
    worker.job = { command = "job", schedule = { every = "9s" }, max_runtime = "2s" }
)";

std::string bytes_of(const engine::State& state) {
    std::string bytes;
    snapshot::append_binary(bytes, state);
    return bytes;
}

const spec::Tree& tree_to_journal() {
    static const spec::Tree tree = config::parse(journalled_tree).tree.value();
    return tree;
}

// As a reload's, it shares no pointer with the tree that is running.
spec::ChildPtr root_to_reload() {
    std::string bytes;
    snapshot::append_binary(bytes, tree_to_journal().root);
    spec::ChildPtr root;
    promise(snapshot::load_binary(bytes, root), "a tree can be copied");
    return root;
}

// Keeps a journal as the daemon does, for simulated processes.
class JournalledTree {
public:
    JournalledTree()
        : world_(
              engine::Engine{tree_to_journal().root}.take_state(), Time{1h},
              [this](const engine::Node&) { return behaviour_; },
              [this](const engine::Event& event, const std::vector<engine::Action>& actions) {
                  handled(event, actions);
              }) {
        checkpoint({.tree = tree_to_journal(), .state = world_.state()});
        world_.send(engine::Boot{});
    }

    const std::string& journal() const { return journal_; }

    // False if `letter` stands for nothing.
    bool play(char letter, uint8_t number) {
        const auto id = static_cast<engine::NodeId>(number % world_.state().nodes.size());
        const engine::Node& node = world_.state().nodes[id];
        const auto command = [&](engine::CommandBody body) {
            world_.send(engine::Command{world_.state().last_request + 1, std::move(body)});
        };
        if (world_.state().tree == engine::TreeState::finished) return true;
        switch (letter) {
        case 'e':
        case 'k':
            if (node.pid != 0 && is_up(node))
                world_.end_process(run_of(world_.state(), id), 0, letter == 'k' ? SIGKILL : 0);
            break;
        case 'b': behaviour_ = behaviour_of(number); break;
        case 't': world_.run_for(100ms * (number % 32)); break;
        case 'g': command(request::Start{{node.name}}); break;
        case 's': command(request::Stop{{node.name}}); break;
        case 'r': command(request::Restart{{node.name}}); break;
        case 'h': command(request::ReloadWorkers{{node.name}}); break;
        case 'p': command(request::Scale{"pool", number % 4U}); break;
        case 'l': command(engine::ReloadTree{.root = root_to_reload(), .restarts = number % 2 == 0}); break;
        case 'q': command(request::Shutdown{}); break;
        case 'c': checkpoint(recover(number)); break;
        default: return false;
        }
        return true;
    }

    // `number` chooses how much of one more record has been written, and how many actions have been taken.
    daemon::Snapshot recover(uint8_t number) const {
        std::string torn;
        journal::append_record(torn, record::Any{record::EventHandled{.event = engine::Signalled{SIGTERM}}});
        torn.resize(number % torn.size());
        const UniqueFd file{::memfd_create("journal", MFD_CLOEXEC)};
        promise(write_all(file.get(), journal_ + torn), "the journal can be written");
        const uint64_t left = std::min<uint64_t>(number % 4, actions_ - actions_at_checkpoint_);
        static process::SharedState shared{};
        shared.journal_files[0] = file.get();
        shared.actions_taken = actions_ - left;

        const auto recovered = daemon::replay_journal(shared);
        promise(recovered, "a journal that is cut short can be replayed");
        promise((*recovered)->interrupted.journal_size == journal_.size(), "the torn record is left out");
        promise((*recovered)->interrupted.actions.others().size() == left, "each action is performed once");
        promise(bytes_of((*recovered)->snapshot.state) == bytes_of(world_.state()),
                "a replay gives the same state");
        check_families((*recovered)->snapshot);
        return std::move((*recovered)->snapshot);
    }

private:
    static sim::Behaviour behaviour_of(uint8_t bits) {
        sim::Behaviour behaviour{.executable = (bits & 64) == 0};
        if ((bits & 1) != 0) behaviour.time_to_ready = behaviour.pid_file_time = 1s;
        if ((bits & 2) != 0) behaviour.time_to_stop = behaviour.stop_command_time = 1min;
        if ((bits & 4) != 0) behaviour.family_time_to_stop = 1s;
        if ((bits & 8) != 0) behaviour.lifetime = 1500ms;
        return behaviour;
    }

    static void check_families(const daemon::Snapshot& recovered) {
        for (engine::NodeId id = 0; id < recovered.state.nodes.size(); ++id) {
            const engine::Node& node = recovered.state.nodes[id];
            if (!is_running(node) || node.pid == 0) continue;
            const auto run =
                std::ranges::find(recovered.runs, run_of(recovered.state, id), &daemon::SavedRun::run);
            promise(run != recovered.runs.end(), "each running worker has a run", node.name);
            const auto& families = recovered.families.families;
            const auto family = std::ranges::find(families, run->slot, &process::SavedFamily::slot);
            promise(family != families.end() && family->main == node.pid, "a run has its process", node.name);
        }
    }

    void checkpoint(const daemon::Snapshot& whole) {
        journal_.clear();
        journal::append_record(journal_, actions_at_checkpoint_ = actions_);
        journal::append_record(journal_, whole);
    }

    void handled(const engine::Event& event, const std::vector<engine::Action>& actions) {
        const auto add = [&](const record::Any& record) { journal::append_record(journal_, record); };
        if (const auto* spawned = std::get_if<engine::Spawned>(&event)) {
            add(record::Spawning{.owner = daemon::SavedRun{spawned->run}, .slot = ++last_slot_});
            add(record::Cloned{spawned->pid});
        }
        add(record::EventHandled{world_.now(), report::WallTime{world_.now().time_since_epoch()}, event});
        actions_ += static_cast<uint64_t>(std::ranges::count_if(actions, [](const engine::Action& action) {
            return !std::holds_alternative<engine::Note>(action) &&
                   !std::holds_alternative<engine::Spawn>(action);
        }));
    }

    sim::Behaviour behaviour_;
    std::string journal_;
    uint64_t actions_ = 0;
    uint64_t actions_at_checkpoint_ = 0;
    process::Slot last_slot_ = 0;
    sim::World world_;
};

// Its checkpoint comes in the middle of a restart, and its records have most kinds of event.
const std::string& journal_to_damage() {
    static const std::string journal = [] {
        JournalledTree tree;
        for (std::string_view steps = "t9b7p2t9k1c0tOh3l1tOs2q0tO"; !steps.empty(); steps.remove_prefix(2))
            tree.play(steps[0], steps[1] - '0');
        return tree.journal();
    }();
    return journal;
}

template <typename T>
void load_damaged(std::string_view bytes) {
    T loaded{};
    if (const Result<> outcome = snapshot::load_binary(bytes, loaded); !outcome)
        return check_message(outcome.error().message);
    std::string saved;
    snapshot::append_binary(saved, loaded);
    T again{};
    promise(snapshot::load_binary(saved, again), "what was loaded can be saved and loaded again");
}

}  // namespace

// Pairs of a letter and a number, as `JournalledTree::play` takes them. "0" is 0, and each later byte one
// more.
bool take_journal(std::string_view input) {
    constexpr size_t most_steps = 40;
    JournalledTree tree;
    for (input = input.substr(0, 2 * most_steps); input.size() >= 2; input.remove_prefix(2)) {
        if (!tree.play(input[0], static_cast<uint8_t>(input[1] - '0'))) return false;
    }
    tree.recover(input.empty() ? 0 : static_cast<uint8_t>(input[0]));
    return true;
}

// Each line changes one record: "RECORD OFFSET LENGTH BYTE..." puts those bytes, in decimal, in the place of
// that many. Record 0 is the checkpoint. No input is refused, since the same damage may do no harm to the
// journal of a later supd. Nothing is replayed, as only the binary that wrote the events has to trust them.
bool take_checkpoint(std::string_view input) {
    std::string_view whole = journal_to_damage();
    journal::take_record(whole);
    std::vector<std::string_view> records;
    while (const auto next = journal::take_record(whole)) records.push_back(*next);

    std::map<size_t, std::string> damaged;
    while (!input.empty()) {
        std::string_view line = take_until(input, '\n');
        const size_t index = number_in(take_until(line, ' ')) % records.size();
        std::string& bytes = damaged.try_emplace(index, records[index]).first->second;
        const size_t offset = number_in(take_until(line, ' ')) % (bytes.size() + 1);
        const size_t length = number_in(take_until(line, ' '));
        std::string replacement;
        while (!line.empty()) replacement += static_cast<char>(number_in(take_until(line, ' ')));
        bytes.replace(offset, length, replacement);
    }
    for (const auto& [index, bytes] : damaged)
        index == 0 ? load_damaged<daemon::Snapshot>(bytes) : load_damaged<record::Any>(bytes);
    return true;
}

}  // namespace supd::fuzz
