// The tree file, and the values in it that have a syntax of their own.

#include <algorithm>
#include <cmath>

#include "promises.hpp"
#include "supd/base/text.hpp"
#include "supd/base/toml_text.hpp"
#include "supd/config/command.hpp"
#include "supd/config/show.hpp"
#include "supd/process/dotenv.hpp"
#include "supd/snapshot/spec.hpp"
#include "takers.hpp"

namespace supd::fuzz {
namespace {

std::string tables_of(const spec::Child& child) {
    std::string text = config::to_toml(child);
    if (!child.supervisor) return text;
    for (const spec::ChildPtr& each : child.supervisor->children) text += tables_of(*each);
    return text;
}

void check_shown(const spec::Tree& tree) {
    // The tables would refer to the variables of these files.
    if (!tree.daemon.env_file.empty()) return;
    const std::string shown = tables_of(*tree.root);
    check_message(shown);
    const config::Loaded again = config::parse(shown);
    promise(again.tree.has_value(), "what `show` prints is a tree file", again.report);
    const std::string shown_again = tables_of(*again.tree->root);
    promise(shown_again == shown, "what `show` prints means the same", shown + "\nbecame\n" + shown_again);
}

Result<spec::ExecContext> worker_with(std::string_view key, const std::string& value) {
    const auto child = config::parse_worker("a", fmt::format("command = 'a'\n{} = {}", key, value), "/", {});
    if (child) return (*child)->worker->exec_context;
    refused(child.error().message);
    return child.error();
}

long double reckoned_size(const std::string& text) {
    const size_t unit = text.find_first_of("kmgt");
    const size_t power = unit == std::string::npos ? 0 : std::string_view{" kmgt"}.find(text[unit]);
    long double bytes = std::stoull(text);
    for (size_t step = 0; step < power; ++step) bytes *= text.ends_with("ib") ? 1024 : 1000;
    return bytes;
}

}  // namespace

bool check_loaded(const config::Loaded& loaded) {
    promise(loaded.tree.has_value() == (loaded.errors == 0), "there is a tree or an error", loaded.report);
    if (!loaded.tree) return refused(loaded.report);
    check_message(loaded.report);
    for (const std::string& warning : loaded.translation_warnings) check_message(warning);

    std::string bytes;
    snapshot::append_binary(bytes, *loaded.tree);
    spec::Tree passed;
    promise(snapshot::load_binary(bytes, passed),
            "a valid tree can be passed on by the process that parses it");
    spec::Tree upgraded;
    promise(snapshot::load(snapshot::save(passed), upgraded), "a valid tree lasts through an upgrade");
    std::string bytes_again;
    snapshot::append_binary(bytes_again, upgraded);
    promise(bytes_again == bytes, "a tree is the same after an upgrade");
    return true;
}

bool take_tree(std::string_view input) {
    const config::Loaded loaded = config::parse(without_second_file(input), "supd.toml", {.warn = true});
    if (!check_loaded(loaded)) return false;
    check_shown(*loaded.tree);
    return true;
}

bool take_command(std::string_view input) {
    if (has_nul(input)) return false;
    const std::string hostile_value = "it's \"$(a)\" \\\n";
    const config::Environment environment{{{"A", hostile_value}, {"N", "7"}, {"E", ""}}, false};
    const Result<config::Template> line = config::substitute(input, environment);
    if (!line) return refused(line.error().message);
    const Result<spec::Command> command = config::parse_command(*line);
    if (!command) return refused(command.error().message);
    promise(!config::program_of(*command).empty(), "a command has a program");
    const std::vector<std::string> arguments = spec::arguments_of(*command, "1", {"more"});
    promise(std::ranges::none_of(arguments, has_nul), "no argument holds a NUL");
    promise(arguments.back() == "more", "an appended argument stays a word of its own");

    if (command->through_shell) {
        const std::string& script = command->argv.at(2);
        const bool is_typed = input.find("it's") != std::string_view::npos;
        promise(is_typed || script.find(hostile_value) == std::string::npos, "no shell parses a value",
                script);
        return true;
    }
    std::string quoted = "exec";
    for (const std::string& word : command->argv) quoted += " ''" + shell_quote(word);
    if (has_nul(quoted)) return true;  // it has ${instance:id}
    const Result<spec::Command> again = config::parse_command({quoted});
    promise(again && *again == *command, "plain words are the same once quoted", quoted);
    return true;
}

bool take_env_file(std::string_view input) {
    const auto variables = process::parse_dotenv(input, "env");
    if (!variables) return refused(variables.error().message);
    std::string quoted;
    for (const auto& [name, value] : *variables) {
        promise(!name.empty() && name.find('=') == std::string::npos && !has_nul(name + value),
                "a variable fits in an environment", name);
        quoted += name + "=\"";
        for (const char letter : value) {
            if (letter == '"' || letter == '\\' || letter == '\r') quoted += '\\';
            quoted += letter == '\r' ? 'r' : letter;
        }
        quoted += "\"\n";
    }
    const auto again = process::parse_dotenv(quoted, "env");
    promise(again && *again == *variables, "variables are the same once quoted", quoted);
    return true;
}

bool take_duration(std::string_view input) {
    const Result<Duration> duration = parse_duration(input);
    if (!duration) return refused(duration.error().message);
    promise(*duration >= 0s, "a duration is not negative");
    promise(parse_duration(format_duration(*duration)), "a duration that is shown can be typed");
    return true;
}

// The input is tried as the value of each of these keys.
bool take_limit(std::string_view input) {
    if (has_nul(input)) return false;
    const std::string value = toml_string(input);
    const std::string word = keyword_form(input);
    const auto memory = worker_with("memory_max", value);
    if (memory) {
        const auto bytes = static_cast<long double>(memory->memory_max);
        promise(bytes == (word == "infinity" ? 0 : reckoned_size(word)),
                "a size is its number times its unit");
    }
    const auto cpu = worker_with("cpu_max", value);
    if (cpu && word != "infinity") {
        promise(cpu->cpu_max >= 10 && std::abs(cpu->cpu_max - 1000 * std::stod(std::string{input})) < 0.501,
                "cpu_max is kept to a thousandth of a core");
    }
    const auto confined = worker_with("capabilities", "[" + value + "]");
    if (confined) {
        const std::vector<std::string>& names = confined->capabilities.value();
        promise(names.size() == 1 && word.ends_with(keyword_form(names[0])), "a name gives that capability");
    }
    return memory || cpu || confined;
}

}  // namespace supd::fuzz
