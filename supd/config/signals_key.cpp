#include "signals_key.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"

namespace supd::config {

std::map<int, spec::SignalAction> read_signals(const Value& value) {
    constexpr std::array allowed{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGPWR};
    std::map<int, spec::SignalAction> actions;
    value.each_member([&](const Value& member) {
        const Result<int> signal = parse_signal(member.name());
        if (!signal || std::ranges::count(allowed, *signal) == 0) {
            member.refuse_key(
                fmt::format(R"(signals cannot have "{}"; use HUP, INT, QUIT, TERM, USR1, USR2, WINCH or PWR)",
                            printable(member.name())));
        }
        if (!actions.emplace(*signal, member.choice<spec::SignalAction>()).second)
            member.refuse_key(fmt::format("signals has {} twice; leave one out", signal_name(*signal)));
    });
    return actions;
}

schema::Type signals_schema() { return schema::table_of(schema::one_of<spec::SignalAction>()); }

}  // namespace supd::config
