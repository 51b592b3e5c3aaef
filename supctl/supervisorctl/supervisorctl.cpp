#include "supctl/supervisorctl/supervisorctl.hpp"

#include <getopt.h>
#include <unistd.h>

#include <csignal>

#include "commands.hpp"
#include "supd/base/files.hpp"
#include "supd/base/text.hpp"

namespace supctl::supervisorctl {
namespace {

constexpr std::string_view usage_text =
    R"(supervisorctl -- control the programs that supd runs in supervisord's place.

Usage: {} [options] [action [arguments]]

Options:
-c/--configuration FILENAME -- supervisord's file (by default, from the usual places)
-h/--help -- print this text
-i/--interactive -- ask before shutdown and reload, as the prompt does
-s/--serverurl URL -- unix://PATH of supd's socket. An http:// URL of this
     machine stands for the supd of the configuration file
-u/--username USERNAME, -p/--password PASSWORD, -r/--history_file FILE -- ignored

With no action, it reads actions from stdin. The action "help" lists them.
This program is supctl, which has more commands under its own name.
)";

constexpr option long_options[] = {
    {"configuration", required_argument, nullptr, 'c'}, {"help", no_argument, nullptr, 'h'},
    {"interactive", no_argument, nullptr, 'i'},         {"serverurl", required_argument, nullptr, 's'},
    {"username", required_argument, nullptr, 'u'},      {"password", required_argument, nullptr, 'p'},
    {"history_file", required_argument, nullptr, 'r'},  {}};

struct Options {
    AddressOptions address;
    bool is_interactive = false;
    bool wants_help = false;
    Words command;
};

// `word` is the argument that getopt has just read.
std::string option_in(std::string_view word) {
    if (word.starts_with("--")) return printable(word.substr(0, word.find('=')));
    return printable(fmt::format("-{}", static_cast<char>(optopt)));
}

Result<Options> parse_options(int argc, char** argv) {
    Options options{.address = {.program = argv[0]}};
    while (true) {
        const std::string_view word = optind < argc ? argv[optind] : "";
        const int letter = ::getopt_long(argc, argv, "+:c:his:u:p:r:", long_options, nullptr);
        if (letter == -1) break;
        if (letter == ':') return failure("option {} requires argument", option_in(word));
        if (letter == '?' && optopt != '?') return failure("option {} not recognized", option_in(word));
        if (letter == 'c') options.address.file = optarg;
        if (letter == 's') options.address.url = optarg;
        options.is_interactive |= letter == 'i';
        options.wants_help |= letter == 'h' || letter == '?';
    }
    options.command.assign(argv + optind, argv + argc);
    const std::string& url = options.address.url;
    if (!url.empty() && url.find("://") == std::string::npos)
        return failure("invalid value for -s {0}: value {0} is not a URL", python_quoted(url));
    return options;
}

void leave_prompt(int) {
    std::ignore = ::write(STDOUT_FILENO, "\n", 1);
    ::_exit(0);
}

void run_prompt(Session& session) {
    std::signal(SIGINT, leave_prompt);
    for (std::string line = "status"; run_line(session, line);)
        line = Session::read_line("supervisor> ").value_or("quit");
}

}  // namespace

int run(int argc, char** argv) {
    const Result<Options> options = parse_options(argc, argv);
    if (options && options->wants_help) {
        Session::say(fmt::format(usage_text, argv[0]));
        return 0;
    }
    const Result<Address> address = options ? find_address(options->address) : options.error();
    if (!address) {
        std::ignore = write_all(
            STDERR_FILENO, fmt::format("Error: {}\nFor help, use {} -h\n", address.error().message, argv[0]));
        return static_cast<int>(Exit::invalid_arguments);
    }
    std::signal(SIGPIPE, SIG_IGN);
    Session session{*address, options->is_interactive || options->command.empty()};
    if (options->command.empty()) {
        run_prompt(session);
        return 0;
    }
    run_line(session, join(options->command, " "));
    return static_cast<int>(session.exit());
}

}  // namespace supctl::supervisorctl
