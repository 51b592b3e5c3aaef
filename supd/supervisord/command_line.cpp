#include "command_line.hpp"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <set>

#include "supd/base/text.hpp"
#include "supd/import/followed_release.hpp"

namespace supd::supervisord {
namespace {

struct Option {
    char letter;       // 0 with none
    const char* name;  // most are also the key of [supervisord] that they replace
    std::string_view value;
    std::string_view help;
};

constexpr auto known_options = std::to_array<Option>({
    {'c', "configuration", "FILE", "the file to run; by default, the first in the usual places"},
    {'n', "nodaemon", "", "stay in the foreground"},
    {'s', "silent", "", "do not print supd's own lines"},
    {'u', "user", "USER", "run as this user"},
    {'m', "umask", "MASK", "the umask in the background"},
    {'d', "directory", "PATH", "the current directory in the background"},
    {'l', "logfile", "FILE", "the file for supd's own lines"},
    {'y', "logfile_maxbytes", "SIZE", "rotate that file at this size"},
    {'z', "logfile_backups", "COUNT", "keep this many rotated files"},
    {'e', "loglevel", "LEVEL", "as the key loglevel"},
    {'j', "pidfile", "FILE", "write the pid here"},
    {'i', "identifier", "TEXT", "as the key identifier"},
    {'q', "childlogdir", "PATH", "as the key childlogdir"},
    {'k', "nocleanup", "", "as the key nocleanup"},
    {'t', "strip_ansi", "", "as the key strip_ansi"},
    {'a', "minfds", "COUNT", "raise the limit on open files to this, or fail"},
    {0, "minprocs", "COUNT", "raise the limit on processes to this, or fail"},
    {0, "profile_options", "LIST", "accepted, and ignored"},
    {'v', "version", "", "print the release of supervisord that supd follows"},
    {'h', "help", "", "print this"},
});

// getopt_long gives this, plus the index, for an option in its long form.
constexpr int first_long_code = 256;

std::string help_text(std::string_view program) {
    std::string text = fmt::format(
        "This is supd in supervisord's place. It runs the programs of a supervisord.conf.\n\n"
        "Usage: {} [options]\n\nOptions:\n",
        program);
    for (const Option& each : known_options) {
        const std::string letter = each.letter != 0 ? fmt::format("-{}/", each.letter) : "";
        text +=
            fmt::format("  {:<30}{}\n", fmt::format("{}--{} {}", letter, each.name, each.value), each.help);
    }
    return text +
           "\nTERM, INT and QUIT stop the programs, HUP restarts them from the file, and USR2 reopens the "
           "logs.\n"
           "`supctl why NAME` says why a program is in its state.\n";
}

// Null if the code is no option's.
const Option* option_of(int code) {
    if (code >= first_long_code) return &known_options.at(static_cast<size_t>(code - first_long_code));
    const auto* found = std::ranges::find(known_options, static_cast<char>(code), &Option::letter);
    return code != 0 && found != known_options.end() ? found : nullptr;
}

std::string spelling_of(int code) {
    return code >= first_long_code ? fmt::format("--{}", option_of(code)->name)
                                   : printable(fmt::format("-{}", static_cast<char>(code)));
}

// `code` is that of the option which getopt_long has refused, or 0 for a long one that it cannot tell.
Error refusal_of(int code, std::string_view word) {
    if (const Option* known = option_of(code)) {
        return failure("option {} {}", spelling_of(code),
                       known->value.empty() ? "must not have an argument" : "requires argument");
    }
    if (code != 0) return failure("option {} not recognized", spelling_of(code));
    word = word.substr(0, word.find('='));
    const auto begins_so = [&](const Option& each) {
        return std::string_view{each.name}.starts_with(word.substr(2));
    };
    return failure("option {} {}", printable(word),
                   std::ranges::any_of(known_options, begins_so) ? "not a unique prefix" : "not recognized");
}

struct GivenOption {
    int code = 0;
    std::string value;
};

Result<std::vector<GivenOption>> read_given_options(std::span<char*> arguments) {
    std::string letters = "+";
    std::vector<option> names;
    for (const Option& each : known_options) {
        if (each.letter != 0) letters += fmt::format("{}{}", each.letter, each.value.empty() ? "" : ":");
        names.push_back({each.name, each.value.empty() ? no_argument : required_argument, nullptr,
                         first_long_code + static_cast<int>(names.size())});
    }
    names.emplace_back();

    std::vector<GivenOption> given;
    const auto count = static_cast<int>(arguments.size());
    opterr = 0;
    for (int code = 0;
         (code = ::getopt_long(count, arguments.data(), letters.c_str(), names.data(), nullptr)) != -1;) {
        if (code == '?' && optopt != '?')
            return refusal_of(optopt, arguments[static_cast<size_t>(optind - 1)]);
        given.push_back({code == '?' ? 'h' : code, optarg != nullptr ? optarg : "true"});
    }
    std::vector<std::string> rest;
    for (const char* word : arguments.subspan(static_cast<size_t>(optind)))
        rest.push_back(fmt::format("'{}'", printable(word)));
    if (!rest.empty()) return failure("positional arguments are not supported: [{}]", join(rest, ", "));
    return given;
}

}  // namespace

Result<CommandLine> parse_command_line(std::span<char*> arguments) {
    const Result<std::vector<GivenOption>> given = read_given_options(arguments);
    if (!given) return given.error();
    CommandLine line;
    std::set<std::string> seen;
    for (const auto& [code, value] : *given) {
        const std::string name = option_of(code)->name;
        if (name == "help") return CommandLine{.answer = help_text(arguments.front())};
        if (name == "version") return CommandLine{.answer = fmt::format("{}\n", importer::followed_release)};
        if (!seen.insert(name).second)
            return failure("conflicting command line option '{}'", spelling_of(code));
        if (name == "configuration") {
            line.file = value;
        } else if (name != "profile_options") {
            line.overrides.push_back({name, value, "option " + spelling_of(code)});
        }
    }
    return line;
}

}  // namespace supd::supervisord
