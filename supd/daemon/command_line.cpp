#include "command_line.hpp"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <bitset>

#include "supd/base/text.hpp"

// This uses getopt_long and not CLI11, whose iostreams would add 0.5 MB to supd, and set up a locale at each
// start.
namespace supd::daemon {
namespace {

struct CommandLineOption {
    const char* name;
    std::string_view value;  // empty for a flag
    std::string_view help;
    void (*apply)(CommandLine& line, const char* value);
};

void add_only(CommandLine& line, const char* names) {
    for (const std::string_view name : split(names, ',')) {
        if (!name.empty()) line.invocation.only.emplace_back(name);
    }
}

constexpr auto command_line_options = std::to_array<CommandLineOption>({
    {"help", "", "Print this help; also -h", [](auto& line, auto) { line.help = true; }},
    {"version", "", "Print the version", [](auto& line, auto) { line.version = true; }},
    {"socket", "PATH", "Where supctl reaches this supd [SUPD_SOCKET, or one for each FILE]",
     [](auto& line, auto path) { line.invocation.socket = path; }},
    {"log-format", "FORMAT", "text, json, raw or pretty, whatever FILE says",
     [](auto& line, auto format) { line.invocation.log_format = format; }},
    {"distinct-status", "", "Exit 2 only for an invalid command line or file: a child's 2 becomes 1",
     [](auto& line, auto) { line.invocation.has_distinct_status = true; }},
    {"dev", "", "Defaults for development: never give up, read .env, follow edits",
     [](auto& line, auto) { line.invocation.dev = true; }},
    {"only", "NAME,...", "Start only these children; supctl can start the rest", add_only},
    {"detach", "", "Return once the tree is up, and run on in the background",
     [](auto& line, auto) { line.invocation.detach = true; }},
    {"check", "", "Validate FILE, warn of likely mistakes, and exit",
     [](auto& line, auto) { line.check = true; }},
    {"strict", "", "With --check, let a warning fail the check",
     [](auto& line, auto) { line.strict = true; }},
    {"clean-up", "", "If FILE's supd was killed, stop the workers that it left, and exit",
     [](auto& line, auto) { line.clean_up = true; }},
    {"schema", "", "Print the JSON Schema of a tree file, for editors",
     [](auto& line, auto) { line.schema = true; }},
    {"check-snapshot", "FILE", "Say whether an upgrade's snapshot can be loaded",
     [](auto& line, auto file) { line.snapshot_to_check = file; }},
});

constexpr std::string_view usage_head =
    R"(supd runs a tree of programs, and restarts them by the rules of Erlang/OTP's supervisors.

Usage: supd [OPTIONS] [FILE] [-- CMD...]

FILE is a tree file, a Procfile or a supervisord.conf.

Options:
)";

constexpr std::string_view usage_examples = R"(
  supd                    run ./supd.toml, or else /etc/supd/supd.toml, in the foreground
  supd --dev              run a project's supd.toml or Procfile while you work on it
  supd tree.toml -- CMD   run CMD once the tree is up, and end with it
  supd -- CMD             be a container's init for CMD alone
  supd --check tree.toml  report every error and likely mistake, and start nothing

TERM, INT and QUIT stop the tree in order, a second INT kills it, and HUP reloads the file.
Exit status: 0 after a stop; 1 if root gave up, failed to start or was killed; 2 for an invalid
command line or file; with CMD, its own. `supctl --help` lists the commands for a running supd.
)";

bool is_one_of(std::string_view value, std::string_view words) {
    return std::ranges::count(split(words, ' '), value) > 0;
}

Result<> check_combination(const CommandLine& line) {
    const std::string& format = line.invocation.log_format;
    if (!format.empty() && !parse_enum<spec::LogFormat>(format))
        return failure("--log-format takes text, json, raw or pretty, and not \"{}\"", printable(format));
    if (line.strict && !line.check) return failure("--strict requires --check");
    if (line.check && line.clean_up) return failure("--check excludes --clean-up");
    return {};
}

}  // namespace

Result<CommandLine> read_options(std::span<char*> arguments) {
    std::array<option, command_line_options.size() + 1> names{};
    std::ranges::transform(command_line_options, names.begin(), [](const CommandLineOption& each) {
        return option{each.name, each.value.empty() ? optional_argument : required_argument, nullptr, 0};
    });
    // The "-" keeps the arguments in their order, which an upgrade needs, and gives FILE the code 1.
    constexpr const char* letters = "-:h";
    constexpr int file_code = 1;

    CommandLine line;
    std::bitset<command_line_options.size()> given;
    const auto count = static_cast<int>(arguments.size());
    while (optind < count && !line.help) {
        const std::string_view word = arguments[static_cast<size_t>(optind)];
        int index = 0;  // which -h leaves at --help
        const int code = ::getopt_long(count, arguments.data(), letters, names.data(), &index);
        const CommandLineOption& known = command_line_options.at(static_cast<size_t>(index));
        if (code == file_code && line.invocation.file.empty()) {
            line.invocation.file = word;
            continue;
        }
        if (code == ':') return failure("{} needs a value", printable(word));
        // An abbreviation is refused, since a later option could make it ambiguous.
        if (code != 'h' && (code != 0 || word.substr(2, word.find('=') - 2) != known.name))
            return failure("the argument {} was not expected", printable(word));
        // Release 1.0.0 let a flag have a value, as in `--check=1` or `--strict=false`.
        if (code == 0 && known.value.empty() && optarg != nullptr && !is_one_of(optarg, "true yes on 1")) {
            if (word.starts_with("--strict=") && is_one_of(optarg, "false no off 0")) continue;
            return failure("--{} takes no value; give it alone, or leave it out", known.name);
        }
        if (given.test(static_cast<size_t>(index)) && !known.value.empty() && known.apply != add_only)
            return failure("--{} is given twice", known.name);
        given.set(static_cast<size_t>(index));
        known.apply(line, optarg);
    }
    if (const Result<> checked = check_combination(line); !checked && !line.help) return checked.error();
    return line;
}

std::string usage_text() {
    std::string text{usage_head};
    for (const CommandLineOption& each : command_line_options)
        text += fmt::format("  {:<24}{}\n", fmt::format("--{} {}", each.name, each.value), each.help);
    return text.append(usage_examples);
}

}  // namespace supd::daemon
