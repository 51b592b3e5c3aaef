#include "supd/spec/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "supd/base/result.hpp"
#include "supd/base/text.hpp"

namespace supd::spec {
namespace {

constexpr size_t most_alternatives = 256;

// Tools, editors and running programs write these, and nobody means them by a wildcard.
constexpr auto skipped_names = std::to_array<const char*>(
    {".git", ".hg", ".svn", "node_modules", "__pycache__", ".*_cache", "*.pyc", "*.log", "*.log.[0-9]*", "*~",
     ".*.sw?", "*.kate-swp", ".#*", "#*#", "*___jb_???___", ".DS_Store"});

uint32_t skipped_names_fitting(const std::string& name) {
    uint32_t bits = 0;
    for (size_t index = 0; index < skipped_names.size(); ++index)
        bits |= ::fnmatch(skipped_names.at(index), name.c_str(), 0) == 0 ? 1U << index : 0;
    return bits;
}

bool has_wildcard(std::string_view name) { return name.find_first_of("*?[\\") != std::string_view::npos; }

// The first of `wanted` from `at` on that no backslash escapes, and that is not within further braces.
size_t find_unescaped(std::string_view text, std::string_view wanted, size_t at = 0) {
    for (int depth = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
        if (depth == 0 && wanted.find(text[at]) != std::string_view::npos) return at;
        if (text[at] == '{') ++depth;
        if (text[at] == '}' && depth > 0) --depth;
    }
    return std::string_view::npos;
}

// "*.{js,ts}" gives "*.js" and "*.ts".
Result<std::vector<std::string>> expand_braces(std::string_view pattern) {
    std::vector<std::string> done;
    std::vector<std::string> left{std::string{pattern}};
    while (!left.empty()) {
        const std::string text = std::move(left.back());
        left.pop_back();
        const size_t open = find_unescaped(text, "{");
        if (open == std::string::npos) {
            done.push_back(text);
            continue;
        }
        const size_t close = find_unescaped(text, "}", open + 1);
        if (close == std::string::npos)
            return Error{R"(has a { with no }; close it, or write \{ for the character itself)"};
        for (size_t from = open + 1, to = 0; from <= close; from = to + 1) {
            to = find_unescaped(text, ",}", from);
            left.push_back(text.substr(0, open) + text.substr(from, to - from) + text.substr(close + 1));
            if (done.size() + left.size() > most_alternatives)
                return failure("has more than {} alternatives; use a wildcard", most_alternatives);
        }
    }
    return done;
}

std::optional<std::string> problem_of_alternative(std::string_view pattern) {
    if (pattern.empty()) return R"(names nothing; write a path or a pattern, such as "**/*.py")";
    if (pattern.starts_with("~/")) return "begins with ~, which only a shell expands; write ${env:HOME}";
    bool follows_wildcard = false;
    for (const std::string_view name : split(pattern, '/')) {
        if (name != "**" && name.find("**") != std::string_view::npos)
            return R"(has ** within a name; it stands for whole folders, as in "**/*.py")";
        if (name == ".." && follows_wildcard) return "has .. after a wildcard; put it at the beginning";
        if (const size_t open = find_unescaped(name, "[");
            open != std::string_view::npos && name.find(']', open + 2) == std::string_view::npos)
            return R"(has a [ with no ]; close it, or write \[ for the character itself)";
        if ((name.size() - (name.find_last_not_of('\\') + 1)) % 2 != 0)
            return "has a backslash that escapes nothing; put / between folders";
        follows_wildcard |= has_wildcard(name);
    }
    return std::nullopt;
}

}  // namespace

std::optional<std::string> pattern_problem(std::string_view pattern) {
    if (pattern.starts_with('!')) pattern.remove_prefix(1);
    const Result<std::vector<std::string>> alternatives = expand_braces(pattern);
    if (!alternatives) return alternatives.error().message;
    for (const std::string& each : *alternatives) {
        if (auto problem = problem_of_alternative(each)) return problem;
    }
    return std::nullopt;
}

Patterns::Patterns(std::string_view directory, const std::vector<std::string>& patterns,
                   const std::vector<std::string>& paths) {
    for (const std::string& path : paths) add(parse(directory, path, false), false);
    std::set<std::string> bases;
    std::vector<std::string> excluded_anywhere;
    for (const std::string_view pattern : patterns) {
        const bool excludes = pattern.starts_with('!');
        const Result<std::vector<std::string>> alternatives = expand_braces(pattern.substr(excludes ? 1 : 0));
        for (const std::string& each : alternatives ? *alternatives : std::vector<std::string>{}) {
            Parts parts = parse(directory, each, true);
            std::string base;
            for (const Part& part : parts) base += part.is_leading ? "/" + part.text : "";
            if (!excludes) bases.insert(base);
            if (excludes && each.starts_with("**/")) excluded_anywhere.push_back(each);
            add(std::move(parts), excludes);
        }
    }
    // "!**/tests" holds for "../lib" too. From "/" it would exclude a whole project that is within a "tests".
    for (const std::string& base : bases) {
        for (const std::string& each : excluded_anywhere) add(parse(base, each, true), true);
    }
}

Patterns::Parts Patterns::parse(std::string_view directory, std::string_view pattern, bool has_wildcards) {
    Parts parts;
    uint32_t named = 0;
    const auto append = [&](std::string_view path, bool is_pattern) {
        for (const std::string_view name : split(path, '/')) {
            if (name.empty() || name == ".") continue;
            const Kind kind = !is_pattern || !has_wildcard(name) ? Kind::name
                              : name == "**"                     ? Kind::any_depth
                                                                 : Kind::wildcard;
            const bool is_leading = kind == Kind::name && (parts.empty() || parts.back().is_leading);
            parts.push_back({kind, std::string{name}, is_leading});
            if (is_pattern) named |= skipped_names_fitting(parts.back().text);
        }
    };
    if (!pattern.starts_with('/')) append(directory, false);
    append(pattern, has_wildcards);
    // It may be a folder, which stands for all that is in it.
    if (parts.empty() || parts.back().kind == Kind::name || pattern.ends_with('/'))
        parts.push_back({Kind::any_depth});
    parts.push_back({Kind::end});
    for (Part& part : parts) part.skipped = ~named;
    return parts;
}

void Patterns::add(Parts parts, bool excludes) {
    for (Part& part : parts) {
        part.excludes = excludes;
        parts_.push_back(std::move(part));
    }
}

void Patterns::reach(uint32_t index, Progress& progress) const {
    for (; std::ranges::count(progress, index) == 0; ++index) {
        progress.push_back(index);
        if (parts_[index].kind != Kind::any_depth) return;
    }
}

Patterns::Progress Patterns::start() const {
    Progress progress;
    for (uint32_t index = 0; index < parts_.size(); ++index) {
        if (index == 0 || parts_[index - 1].kind == Kind::end) reach(index, progress);
    }
    return progress;
}

Patterns::Progress Patterns::step(const Progress& folder, const std::string& name) const {
    const uint32_t fitting = skipped_names_fitting(name);
    Progress next;
    for (const uint32_t index : folder) {
        const Part& part = parts_[index];
        if (part.kind == Kind::name && part.text == name) reach(index + 1, next);
        if (name == ".." || (!part.excludes && (part.skipped & fitting) != 0)) continue;
        if (part.kind == Kind::any_depth) reach(index, next);
        if (part.kind == Kind::wildcard && ::fnmatch(part.text.c_str(), name.c_str(), 0) == 0)
            reach(index + 1, next);
    }
    const auto is_excluded = [&](uint32_t index) {
        return parts_[index].excludes && parts_[index].kind == Kind::end;
    };
    return std::ranges::any_of(next, is_excluded) ? Progress{} : next;
}

bool Patterns::matches(const Progress& file) const {
    return std::ranges::any_of(file, [&](uint32_t index) { return parts_[index].kind == Kind::end; });
}

bool Patterns::can_match_below(const Progress& folder) const {
    return std::ranges::any_of(
        folder, [&](uint32_t index) { return !parts_[index].excludes && parts_[index].kind != Kind::end; });
}

Patterns::NextNames Patterns::next_names(const Progress& folder) const {
    NextNames names;
    for (const uint32_t index : folder) {
        const Part& part = parts_[index];
        if (part.excludes || part.kind == Kind::end) continue;
        if (part.is_leading) names.spelled_out.insert(part.text);
        names.has_others |= !part.is_leading;
    }
    return names;
}

}  // namespace supd::spec
