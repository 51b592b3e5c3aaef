#include "program_command.hpp"

#include <unistd.h>

#include <algorithm>

#include "event_listener.hpp"
#include "forking_command.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"

namespace supd::importer {
namespace {

// supervisord accepts a file with such a command, and fails each start of that one program.
void set_unusable_command(SectionReader& reader, Table& worker, const std::string& cause) {
    if (!reader.options().to_run) return reader.refuse("command", cause);
    reader.warn("command",
                fmt::format("{} cannot start, because of its command: {}", reader.section().title(), cause));
    worker.set("command", toml_array({std::string{unusable_program}}));
}

// supervisord executes a relative path from the program's directory, but only if it also finds that path from
// its own. If it does not, the program is given the path that is missing.
void look_up_as_supervisord(SectionReader& reader, std::string& program, const std::string& directory,
                            const GlobalSettings& globals) {
    if (directory.empty() || program.starts_with('/') || program.find('/') == std::string::npos) return;
    const std::string sought = path_from(reader, "command", program, globals);
    const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
    if (exists(sought) || !exists(directory + "/" + program)) return;
    reader.warn("command",
                fmt::format("{} cannot start: as under supervisord, {} is sought at {}, and not in "
                            "the program's directory; write its full path",
                            reader.section().title(), program, sought));
    program = sought;
}

// Most listeners only end the container when a program ends, which a tree file can say by itself.
void suggest_auto_shutdown(SectionReader& reader, const std::string& line) {
    const std::string text = keyword_form(reader.section().name + " " + line);
    constexpr std::string_view signs[] = {"exit", "fatal", "kill", "quit", "shutdown", "stop"};
    if (keyword_form(reader.raw_value("events")).find("process_state") == std::string::npos ||
        std::ranges::none_of(signs,
                             [&](std::string_view sign) { return text.find(sign) != std::string::npos; }))
        return;
    reader.warn("command",
                fmt::format(R"(if {} only ends the tree when a program ends, you can remove it: give that )"
                            R"(worker significant = true, and root auto_shutdown = "any_significant")",
                            reader.section().title()));
}

// For a command whose words depend on a variable. `wrapper` comes before it.
std::string command_to_split(const std::vector<std::string>& wrapper, std::string line) {
    if (line.find_first_of("'\"\\") == std::string::npos) std::ranges::replace(line, '\n', ' ');
    std::string whole;
    for (const std::string& word : wrapper) whole += shell_quote(word) + " ";
    return fmt::format("{{ split = {} }}", toml_string(whole + line));
}

}  // namespace

void import_command(SectionReader& reader, Table& worker, const ProcessName& process,
                    const std::string& directory, const GlobalSettings& globals) {
    if (!reader.has("command")) return reader.refuse("command", "it is missing; add one");
    const std::optional<std::string> line = reader.text("command");
    if (!line) return;
    const Result<Words> split = split_words(*line);
    if (!split) {
        return set_unusable_command(
            reader, worker, split.error().message + R"( (" ;" and " #" begin a comment, even in quotes))");
    }
    std::vector<std::string> words = split->words;
    if (words.empty() || words[0].empty())
        return set_unusable_command(reader, worker, "it is empty; name a program to run");
    if (looks_like_forking(words)) {
        reader.warn("command",
                    fmt::format("the command of {} seems to leave a daemon behind, which supd will end "
                                "when the command exits; run the daemon in the foreground",
                                reader.section().title()));
    }
    if (reader.options().to_run) look_up_as_supervisord(reader, words[0], directory, globals);
    if (reader.section().kind == "eventlistener") {
        if (!reader.options().to_run) suggest_auto_shutdown(reader, *line);
        words = import_listener(reader, worker, process, globals, std::move(words));
    }
    if (!has_variable(split->unquoted)) return worker.set("command", toml_array(words));
    words.resize(words.size() - std::min(words.size(), split->words.size()));
    worker.set("command", command_to_split(words, *line));
}

}  // namespace supd::importer
