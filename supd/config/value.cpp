#include "value.hpp"

#include <algorithm>
#include <array>

#include "supd/base/bounds.hpp"
#include "supd/base/signals.hpp"
#include "supd/base/text.hpp"
#include "supd/base/words.hpp"
#include "supd/config/command.hpp"

namespace supd::config {
namespace {

using Type = TomlNode::Type;

std::string describe(const TomlNode& node) {
    switch (node.type) {
    case Type::table: return "a table";
    case Type::array: return "an array";
    case Type::date: return "a date or time";
    case Type::string: return '"' + node.text + '"';
    case Type::integer:
    case Type::floating: return "the number " + node.text;
    case Type::boolean: break;
    }
    return node.text;
}

}  // namespace

std::string path_from(std::string_view directory, std::string_view path) {
    if (path.starts_with('/') || directory.empty()) return std::string{path};
    while (path.starts_with("./")) path.remove_prefix(std::min(path.find_first_not_of('/', 1), path.size()));
    if (path.empty() || path == ".") return std::string{directory};
    return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path);
}

std::string directory_of(const std::string& path) {
    const size_t slash = path.rfind('/');
    return slash == std::string::npos ? "" : path.substr(0, std::max<size_t>(slash, 1));
}

bool Value::try_read(FunctionRef<void()> read) const {
    const size_t before = context_.diagnostics.errors();
    try {
        read();
    } catch (ValueError& error) {
        context_.diagnostics.error(error.position, std::move(error.message));
    }
    return context_.diagnostics.errors() == before;
}

void Value::refuse(std::string message) const { throw ValueError{node_.position, std::move(message)}; }

void Value::refuse_key(std::string message) const {
    throw ValueError{node_.key_position, std::move(message)};
}

void Value::expected(std::string_view what) const {
    std::string found = describe(node_);
    if (is(Type::string) && spec::has_env_reference(scalar_with_references())) {
        found += " with the value that the env_file gives it";
    } else if (is(Type::string) && scalar() != node_.text && context_.environment) {
        found += fmt::format(R"(, which is "{}")", spec::for_instance(scalar(), "ID"));
    }
    refuse(fmt::format("{} takes {}, not {}", name_, what, found));
}

void Value::each_member(FunctionRef<void(const Value&)> read) const {
    if (!is(Type::table)) expected("a table");
    for (const TomlNode& member : node_.children) try_read([&] { read({member, context_}); });
}

void Value::each_item(std::string_view what, FunctionRef<void(const Value&)> read) const {
    if (!is(Type::array)) expected(what);
    for (const TomlNode& item : node_.children) try_read([&] { read({item, context_, name_}); });
}

Template Value::substituted() const {
    if (node_.text.find('\0') != std::string::npos) {
        refuse(fmt::format("{} holds a NUL character, which no program can be given; remove it", name_));
    }
    if (!context_.environment) return {node_.text};
    if (context_.expanded_bytes > bounds::expanded_bytes && node_.text.find("${env:") != std::string::npos) {
        refuse(fmt::format("the tree grows past the limit of {} bytes; substitute less",
                           bounds::expanded_bytes));
    }
    Template result = unwrap(substitute(node_.text, *context_.environment));
    for (const std::string& value : result.values) {
        context_.expanded_bytes += value.size();
        if (value.find(spec::instance_placeholder) != std::string::npos) ++context_.instance_uses;
    }
    return result;
}

std::string Value::scalar() const {
    std::string text = scalar_with_references();
    if (!context_.environment || !spec::has_env_reference(text)) return text;
    return spec::replace_env_references(text, [this](const std::string& name) {
        std::string value = context_.environment->find(name).value_or("");
        context_.diagnostics.hide_value(name, value);
        context_.expanded_bytes += value.size();
        return value;
    });
}

std::string Value::scalar_with_references() const {
    if (is(Type::string)) return substituted().expanded();
    if (!is(Type::integer) && !is(Type::boolean)) expected("text in quotes");
    return node_.text;
}

std::string Value::text(std::string_view what) const {
    std::string text = is(Type::string) ? scalar() : "";
    if (text.empty()) expected(what);
    return text;
}

std::string Value::path() const { return path_from(context_.directory, text("a path")); }

std::string Value::account() const {
    constexpr std::string_view what = R"(a name or a number, with ":group" or not)";
    std::string account{trim(is(Type::integer) ? node_.text : text(what))};
    if (account.empty() || account.starts_with(':') || account.starts_with('-') || account.ends_with(':') ||
        account.find(':') != account.rfind(':')) {
        expected(what);
    }
    return account;
}

spec::Command Value::command() const {
    if (is(Type::string)) return unwrap(parse_command(substituted()));
    spec::Command command;
    if (is(Type::table) && node_.children.size() == 1 && node_.children[0].key == "split") {
        const Value line{node_.children[0], context_, name_};
        if (!line.is(Type::string)) line.expected("a line in quotes");
        command.argv = line.unwrap(split_words(line.scalar_with_references())).words;
        if (command.argv.empty() || command.argv[0].empty()) line.expected("a program's name first");
        return command;
    }
    each_item(R"(a string, or an array such as ["sleep", "60"])", [&](const Value& word) {
        if (!word.is(Type::string)) word.expected("words in quotes");
        std::string text = word.scalar_with_references();
        if (command.argv.empty() && text.empty()) word.expected("a program's name first");
        command.argv.push_back(std::move(text));
    });
    if (node_.children.empty()) refuse(fmt::format("{} is empty; name a program to run", name_));
    return command;
}

std::string Value::text_without_instance(std::string_view what) const {
    std::string fixed = is(Type::integer) || is(Type::floating) ? node_.text : text(what);
    if (fixed.find(spec::instance_placeholder) != std::string::npos) {
        refuse(fmt::format("{} is the same for every instance, so it cannot use ${{instance:id}}", name_));
    }
    return fixed;
}

bool Value::is_word(std::string_view word) const {
    return is(Type::string) && keyword_form(scalar()) == word;
}

size_t Value::choice(Keywords words, std::string_view otherwise) const {
    const std::string word = is(Type::string) ? keyword_form(scalar()) : "";
    const auto found = std::find(words.begin(), words.end(), word);
    if (found != words.end()) return static_cast<size_t>(found - words.begin());
    std::vector<std::string> options;
    for (const std::string_view each : words) options.push_back(fmt::format(R"("{}")", each));
    if (!otherwise.empty()) options.emplace_back(otherwise);
    refuse(fmt::format("{} takes {}, not {}{}", name_, list_in_words(options, "or"), describe(node_),
                       did_you_mean(word, {words.begin(), words.end()})));
}

std::optional<bool> Value::as_boolean() const {
    if (is(Type::boolean)) return node_.text == "true";
    if (!is(Type::string) || scalar() == node_.text) return std::nullopt;
    const std::string word = keyword_form(scalar());
    if (word.empty() || is_listed(word, " false 0 no off ")) return false;
    if (is_listed(word, " true 1 yes on ")) return true;
    return std::nullopt;
}

bool Value::boolean() const {
    if (const std::optional<bool> truth = as_boolean()) return *truth;
    expected(is(Type::string) && scalar() != node_.text
                 ? "true, 1, yes or on from a variable, or else false, 0, no, off or nothing"
                 : "true or false, without quotes");
}

int64_t Value::integer(int64_t least, int64_t most, std::string_view otherwise) const {
    const bool is_number = is(Type::integer) || is(Type::string);
    const std::optional<int64_t> number = parse_number<int64_t>(is_number ? trim(scalar()) : "");
    if (!number || *number < least || *number > most) {
        expected(fmt::format("a whole number from {} to {}{}", least, most, otherwise));
    }
    return *number;
}

uint32_t Value::count(size_t least, size_t most) const {
    return static_cast<uint32_t>(integer(static_cast<int64_t>(least), static_cast<int64_t>(most)));
}

uint32_t Value::count_or_infinity() const {
    if (is_word("infinity")) return spec::unlimited;
    return static_cast<uint32_t>(integer(0, INT32_MAX, R"(, or "infinity")"));
}

uint64_t Value::size() const {
    constexpr std::string_view what = R"(a size such as 4096, "500KB", "10MB" or "1GiB")";
    constexpr std::array<std::pair<std::string_view, uint64_t>, 14> units{{{"", 1},
                                                                           {"b", 1},
                                                                           {"k", 1'000},
                                                                           {"kb", 1'000},
                                                                           {"kib", 1ULL << 10},
                                                                           {"m", 1'000'000},
                                                                           {"mb", 1'000'000},
                                                                           {"mib", 1ULL << 20},
                                                                           {"g", 1'000'000'000},
                                                                           {"gb", 1'000'000'000},
                                                                           {"gib", 1ULL << 30},
                                                                           {"t", 1'000'000'000'000},
                                                                           {"tb", 1'000'000'000'000},
                                                                           {"tib", 1ULL << 40}}};
    const std::string text = keyword_form(text_without_instance(what));
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::optional<uint64_t> amount = parse_number<uint64_t>(text.substr(0, digits));
    for (const auto& [unit, bytes] : units) {
        if (amount && unit == trim(text.substr(digits)) && *amount <= INT64_MAX / bytes)
            return *amount * bytes;
    }
    expected(what);
}

uint32_t Value::mode(uint32_t most) const {
    constexpr std::string_view what = R"(octal digits in quotes, such as "022" or "660")";
    const std::optional<uint32_t> bits = parse_number<uint32_t>(trim(text(what)), 8);
    if (!bits || *bits > most) expected(what);
    return *bits;
}

int Value::signal() const {
    return unwrap(parse_signal(text_without_instance(R"(a signal's name, such as "TERM")")));
}

Duration Value::duration(Keywords other_keywords) const {
    const std::string text = text_without_instance(R"(a duration such as "5s")");
    const Result<Duration> parsed = parse_duration(text);
    if (parsed) return *parsed;
    const std::string hint = did_you_mean(text, {other_keywords.begin(), other_keywords.end()});
    if (!hint.empty()) refuse(fmt::format(R"({}: "{}" is not a duration{})", name_, text, hint));
    return unwrap(parsed);
}

Duration Value::positive_duration() const {
    const Duration length = duration();
    if (length < 1ms) expected(R"(a duration of "1ms" or more)");
    return length;
}

Duration Value::duration_or_infinity() const {
    constexpr std::array<std::string_view, 1> words{"infinity"};
    return is_word(words[0]) ? forever : duration(words);
}

}  // namespace supd::config
