#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <optional>
#include <span>
#include <string_view>

#include "supd/config/config.hpp"
#include "supd/daemon/run.hpp"
#include "supd/supervisord/supervisord.hpp"

namespace {

using supd::daemon::Invocation;

constexpr const char* description =
    "supd runs a tree of programs, and restarts them by the rules of Erlang/OTP's supervisors.\n";

constexpr const char* examples = R"(
  supd                    run ./supd.toml, or else /etc/supd/supd.toml, in the foreground
  supd --dev              run a project's supd.toml or Procfile while you work on it
  supd tree.toml -- CMD   run CMD once the tree is up, and end with it
  supd -- CMD             be a container's init for CMD alone
  supd --check tree.toml  report every error and likely mistake, and start nothing

TERM, INT and QUIT stop the tree in order, a second INT kills it, and HUP reloads the file.
Exit status: 0 after a stop; 1 if root gave up, failed to start or was killed; 2 for an invalid
command line or file; with CMD, its own. `supctl --help` lists the commands for a running supd.)";

// Gives an exit status, unless supd is to run.
std::optional<int> read_options(std::span<char*> arguments, Invocation& invocation) try {
    CLI::App app{description, "supd"};
    app.footer(examples);
    app.set_version_flag("--version", "supd " SUPD_VERSION, "Print the version");
    app.add_option("FILE", invocation.file, "A tree file, a Procfile or a supervisord.conf")->type_name("");
    app.add_option("--socket", invocation.socket,
                   "Where supctl reaches this supd [SUPD_SOCKET, or one for each FILE]")
        ->type_name("PATH");
    const auto& formats = supd::enum_names<supd::spec::LogFormat>;
    app.add_option("--log-format", invocation.log_format, "text, json, raw or pretty, whatever FILE says")
        ->check(CLI::IsMember(std::vector<std::string>(formats.begin(), formats.end())).description(""))
        ->type_name("FORMAT");
    app.add_flag("--distinct-status", invocation.has_distinct_status,
                 "Exit 2 only for an invalid command line or file: a child's 2 becomes 1");
    app.add_flag("--dev", invocation.dev, "Defaults for development: never give up, read .env, follow edits");
    app.add_option("--only", invocation.only, "Start only these children; supctl can start the rest")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->option_text("NAME,...");
    app.add_flag("--detach", invocation.detach, "Return once the tree is up, and run on in the background");
    auto* check = app.add_flag("--check")->description("Validate FILE, warn of likely mistakes, and exit");
    auto* strict = app.add_flag("--strict")->description("Let a warning fail the check")->needs(check);
    auto* clean_up = app.add_flag("--clean-up")
                         ->description("If FILE's supd was killed, stop the workers that it left, and exit")
                         ->excludes(check);
    auto* schema = app.add_flag("--schema")->description("Print the JSON Schema of a tree file, for editors");
    std::string snapshot;
    auto* snapshot_option =
        app.add_option("--check-snapshot", snapshot, "Say whether an upgrade's snapshot can be loaded")
            ->type_name("FILE");
    try {
        app.parse(static_cast<int>(arguments.size()), arguments.data());
    } catch (const CLI::Success& asked) {
        return app.exit(asked);
    } catch (const CLI::ParseError& error) {
        fmt::print(stderr, "supd: {}\nA command goes after `--`; see supd --help.\n", error.what());
        return supd::daemon::exit_usage;
    }
    if (*check) return supd::daemon::check(invocation, static_cast<bool>(*strict));
    if (*clean_up) return supd::daemon::clean_up(invocation);
    if (*snapshot_option) return supd::daemon::check_snapshot(snapshot);
    if (!*schema) return std::nullopt;
    fmt::print("{}", supd::config::json_schema());
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "supd: %s\n", error.what());
    return supd::daemon::exit_failure;
}

}  // namespace

// It catches nothing. Unwinding would close the descriptors that the next daemon needs.
int main(int argc, char** argv) {
    const std::span arguments{argv, static_cast<size_t>(argc)};
    if (supd::supervisord::is_called(arguments)) return supd::supervisord::run(arguments);
    // CLI11 would take the first word after "--" for FILE.
    const auto dashes = std::ranges::find(arguments, std::string_view{"--"});
    const std::span options{arguments.begin(), dashes};
    Invocation invocation{.argv = argv};
    if (dashes != arguments.end()) {
        invocation.command.assign(dashes + 1, arguments.end());
        if (invocation.command.empty()) {
            fmt::print(stderr, "supd: there is no command after `--`; see supd --help\n");
            return supd::daemon::exit_usage;
        }
    }
    const std::optional<int> status = options.size() > 1 ? read_options(options, invocation) : std::nullopt;
    return status ? *status : supd::daemon::run(invocation);
}
