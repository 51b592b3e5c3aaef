// The adapter for supervisord's event listeners: what a listener answers, and the file that a pool shares.

#include <algorithm>

#include "../../supctl/listener/conversation.hpp"
#include "../../supctl/listener/pool.hpp"
#include "../../supctl/listener/pool_file.hpp"
#include "promises.hpp"
#include "supd/base/text.hpp"
#include "supd/snapshot/archive.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

namespace listener = supctl::listener;
using listener::Conversation;

constexpr std::string_view pool_status = R"({"name": "root", "type": "supervisor", "children": [
    {"name": "e", "type": "worker", "state": "running"},
    {"name": "g", "type": "supervisor", "children": [{"name": "a", "type": "worker", "state": "stopped"}]}]})";

// Has "E" for each event that is sent, "a" or "r" for its outcome, and "!" at a violation.
std::string converse(std::string_view turns, size_t piece_bytes) {
    Conversation conversation{turns.size() % 2 == 0};
    std::string account;
    for (const std::string_view turn : split(turns, '\f')) {
        for (size_t at = 0; at < turn.size(); at += piece_bytes) {
            const Conversation::Outcome outcome = conversation.read(turn.substr(at, piece_bytes));
            if (outcome != Conversation::Outcome::nothing)
                account += outcome == Conversation::Outcome::accepted ? 'a' : 'r';
        }
        promise(printable(conversation.violation()) == conversation.violation(),
                "a violation is one safe line");
        if (!conversation.violation().empty()) return account + '!';
        if (!conversation.is_ready()) continue;
        conversation.event_sent();
        account += 'E';
    }
    return account;
}

void check_dispatched(const std::string& message, const listener::PoolEvent& event) {
    const auto characters =
        std::ranges::count_if(event.payload, [](char byte) { return (byte & 0xc0) != 0x80; });
    promise(message.ends_with(fmt::format(" len:{}\n{}", characters, event.payload)),
            "a header gives its payload's length", message);
}

// A step of the adapter, or else an event as "KIND NAME SEQUENCE PID FAILED_STARTS FLAGS".
void play_pool(listener::Pool& pool, listener::PoolState& state, std::string_view line) {
    static const supctl::Tree tree = *supctl::parse_tree(pool_status);
    const std::string kind{take_until(line, ' ')};
    if (kind == "status") return pool.add_from(tree);
    if (kind == "catch_up") return pool.catch_up_with(tree);
    if (kind == "tick") return pool.add_ticks();
    if (kind == "ok") return pool.acknowledge();
    if (kind == "send") {
        if (const auto message = pool.dispatch()) check_dispatched(*message, state.unanswered.at("e"));
        return;
    }
    listener::DaemonEvent event{.kind = kind, .name = std::string{take_until(line, ' ')}};
    event.cause = event.sequence = number_in(take_until(line, ' '));
    event.pid = number_in(take_until(line, ' '));
    event.failed_starts = number_in(take_until(line, ' '));
    event.normal = line.find('n') != std::string_view::npos;
    event.requested = line.find('r') != std::string_view::npos;
    pool.take(event, 0);
    if (event.sequence == 0) return;
    const uint64_t next_serial = state.next_serial;
    pool.take(event, 0);
    promise(state.next_serial == next_serial, "an event that two adapters see is taken once");
}

}  // namespace

// What a listener writes, with a form feed wherever it waits for an event.
bool take_conversation(std::string_view input) {
    const std::string account = converse(input, input.size());
    promise(converse(input, 1) == account, "a conversation is the same however it is read", account);
    for (const std::string_view turn : split(account, 'E'))
        promise(turn.size() - (turn.ends_with('!') ? 1 : 0) <= 1, "an event has one outcome", account);
    promise(!account.starts_with('a') && !account.starts_with('r'), "an outcome follows an event", account);
    return !account.ends_with('!');
}

// The pool's file, a form feed, and lines for `play_pool`. A damaged file holds a new state, so none is
// refused.
bool take_pool(std::string_view input) {
    write_file("events.json", take_until(input, '\f'));
    const listener::Options options{.events = {"PROCESS_STATE", "PROCESS_GROUP", "TICK_3600"},
                                    .buffer_size = 3};
    std::string left;
    const Result<> changed = listener::update_pool_file(".", [&](listener::PoolState& state) {
        const size_t room = std::max<size_t>(state.waiting.size(), options.buffer_size);
        listener::Pool pool{state, options, {"e", 7}, 1'800'000'000};
        for (const std::string_view line : split(input, '\n')) play_pool(pool, state, line);
        promise(state.waiting.size() <= room, "no more events wait than the buffer holds");
        left = snapshot::save(state);
    });
    promise(changed, "a pool's file can be changed, whatever it holds");
    const Result<> read = listener::update_pool_file(".", [&](listener::PoolState& state) {
        promise(snapshot::save(state) == left, "the next adapter finds what this one has left", left);
    });
    promise(read, "a pool's file can be read");
    return true;
}

}  // namespace supd::fuzz
