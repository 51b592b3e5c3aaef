#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// The patterns of the key `watch`. docs/watch.md has their rules.
namespace supd::spec {

// Why this is no pattern, and the cure; or nothing if it is one.
std::optional<std::string> pattern_problem(std::string_view pattern);

// Matches paths one name at a time from "/", so that a walk enters only the folders that can hold a match.
class Patterns {
public:
    // How far each pattern that still fits has got.
    using Progress = std::vector<uint32_t>;

    struct NextNames {
        std::set<std::string> spelled_out;  // by a pattern that has had no wildcard so far
        bool has_others = false;
    };

    // Relative `patterns` and `paths` start from `directory`. Neither that nor a path has wildcards.
    Patterns(std::string_view directory, const std::vector<std::string>& patterns,
             const std::vector<std::string>& paths);

    Progress start() const;
    Progress step(const Progress& folder, const std::string& name) const;
    bool matches(const Progress& file) const;
    bool can_match_below(const Progress& folder) const;
    NextNames next_names(const Progress& folder) const;

private:
    enum class Kind : uint8_t { name, wildcard, any_depth, end };
    struct Part {
        Kind kind = Kind::end;
        std::string text;
        bool is_leading = false;  // a name with no wildcard before it
        bool excludes = false;
        uint32_t skipped = 0;  // a bit for each of the `skipped_names` that its pattern does not name
    };
    using Parts = std::vector<Part>;

    static Parts parse(std::string_view directory, std::string_view pattern, bool has_wildcards);
    void add(Parts parts, bool excludes);
    void reach(uint32_t index, Progress& progress) const;

    Parts parts_;  // of one pattern after another, each up to its `end`
};

}  // namespace supd::spec
