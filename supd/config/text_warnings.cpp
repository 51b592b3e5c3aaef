#include <span>

#include "supd/base/text.hpp"
#include "supd/base/words.hpp"
#include "warnings.hpp"

// These read the text as it is written, so no message can show the value of a variable.
namespace supd::config {
namespace {

constexpr std::string_view name_characters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

std::string_view leading_name(std::string_view text) {
    return text.substr(0, text.find_first_not_of(name_characters));
}

// Other names are left alone, as programs have their own, such as Log4j's ${sys:name}.
bool is_meant_for_supd(std::string_view source) {
    return source != "env" && source != "instance" &&
           is_listed(keyword_form(source),
                     " cmd env environment exec file instance secret secrets var vault ");
}

class TextLinter {
public:
    TextLinter(const Environment& environment, Diagnostics& diagnostics)
        : environment_(environment), diagnostics_(diagnostics) {}

    // `key` is the key of a worker, a supervisor or the daemon in which the node stands.
    void check_value(const TomlNode& node, std::string_view key, size_t depth = 0) {
        const bool is_command = key != "env" && (node.key.ends_with("command") ||
                                                 node.key == "before_start" || node.key == "after_exit");
        if (is_command && node.type == TomlNode::Type::array) return check_words(node);
        if (node.type == TomlNode::Type::string) {
            check_text(node, is_command || node.key == "log");
            const bool is_path = (node.key == "file" && (key != "env" || depth > 1)) ||
                                 is_listed(key, " directories env_file state_dir ");
            if (is_path && node.text.starts_with("~/"))
                warn(node, "~ is not expanded here; write ${env:HOME}");
        }
        for (const TomlNode& child : node.children) check_value(child, key, depth + 1);
    }

private:
    void warn(const TomlNode& node, std::string message) {
        diagnostics_.warning(node.position, std::move(message));
    }

    void check_words(const TomlNode& command) {
        bool runs_script = false;
        for (const TomlNode& word : command.children) {
            if (!runs_script && is_listed(word.text, " && || | > >> 2>&1 ")) {
                return warn(word, fmt::format("no shell reads an array, so {} is only an argument; write the "
                                              "command as one string",
                                              word.text));
            }
            check_text(word, runs_script || word.text.find_first_of(" \n") != std::string::npos);
            runs_script |= is_listed(word.text, " -c -e -ec -ic -lc -xc ");
        }
    }

    void check_text(const TomlNode& node, bool may_be_script) {
        const std::string_view text = node.text;
        if (text.find("%(ENV_") != std::string_view::npos)
            return warn(node, "%(ENV_NAME)s is supervisord's, and stays as it is written; write ${env:NAME}");
        for (size_t at = text.find('$'); at < text.size(); at = text.find('$', at + 1)) {
            if (text.substr(at).starts_with("$$")) {
                ++at;
            } else if (std::optional<std::string> problem =
                           problem_with(text.substr(at + 1), may_be_script)) {
                return warn(node, std::move(*problem));
            }
        }
    }

    // `rest` follows a "$".
    std::optional<std::string> problem_with(std::string_view rest, bool may_be_script) const {
        const bool has_brace = rest.starts_with('{');
        rest.remove_prefix(has_brace ? 1 : 0);
        const std::string name{leading_name(rest)};
        rest.remove_prefix(name.size());
        // A shell has ${file:-default} and ${file:0:3}.
        if (has_brace && is_meant_for_supd(name) && rest.starts_with(':') &&
            rest.find_first_of("-=?+ 0123456789$(", 1) != 1) {
            return fmt::format(
                "${{{}:...}} is not replaced, as supd knows only ${{env:NAME}} and ${{instance:id}}{}", name,
                name == "file"
                    ? R"(; write env = { NAME = { file = "PATH" } }, and use $NAME in a string command)"
                    : "; use one of those");
        }
        const bool is_upper_case = name.find_first_of("abcdefghijklmnopqrstuvwxyz") == std::string::npos &&
                                   name.find_first_not_of("0123456789") == 0;
        if (may_be_script || !is_upper_case) return std::nullopt;
        // A password may well have a "$", so without braces the variable must exist.
        if (has_brace ? !rest.starts_with('}') && !rest.starts_with(":-") : !environment_.find(name))
            return std::nullopt;
        return fmt::format(
            "${0} is not expanded here; write ${{env:{0}}} for supd's variable, or use it in a "
            "string command",
            name);
    }

    const Environment& environment_;
    Diagnostics& diagnostics_;
};

}  // namespace

void warn_of_literal_text(const TomlNode& document, const Disabled& disabled, const Environment& environment,
                          Diagnostics& diagnostics) {
    TextLinter linter{environment, diagnostics};
    for (const TomlNode& section : document.children) {
        const bool has_named_tables = section.key == "worker" || section.key == "supervisor";
        for (const TomlNode& table :
             has_named_tables ? std::span{section.children} : std::span{&section, 1}) {
            if (disabled.tables.contains(&table)) continue;
            for (const TomlNode& member : table.children) linter.check_value(member, member.key);
        }
    }
}

}  // namespace supd::config
