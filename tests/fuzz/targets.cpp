#include "targets.hpp"

#include <array>

#include "takers.hpp"

namespace supd::fuzz {

std::span<const Target> targets() {
    static constexpr auto all = std::to_array<Target>({
        {"address", take_address},
        {"checkpoint", take_checkpoint},
        {"client", take_client},
        {"command", take_command},
        {"conversation", take_conversation},
        {"cron", take_cron},
        {"duration", take_duration},
        {"env_file", take_env_file},
        {"escapes", take_escapes},
        {"expansion", take_expansion},
        {"history", take_history},
        {"import", take_import},
        {"journal", take_journal},
        {"limit", take_limit},
        {"names", take_names},
        {"notify", take_notify},
        {"patterns", take_patterns},
        {"pid_file", take_pid_file},
        {"pool", take_pool},
        {"procfile", take_procfile},
        {"repeats", take_repeats},
        {"request", take_request},
        {"snapshot", take_snapshot},
        {"status", take_status},
        {"supervisord", take_supervisord},
        {"tree", take_tree},
    });
    return all;
}

}  // namespace supd::fuzz
