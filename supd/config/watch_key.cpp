#include "watch_key.hpp"

#include <algorithm>

#include "supd/base/text.hpp"
#include "supd/spec/patterns.hpp"

namespace supd::config {

std::vector<std::string> read_watch(const Value& value) {
    std::vector<std::string> patterns;
    const size_t earlier_errors = value.context().diagnostics.errors();
    const auto read_pattern = [&](const Value& item) {
        if (!item.is(TomlNode::Type::string)) item.expected("patterns in quotes");
        std::string pattern = item.text(R"(a path or a pattern, such as "**/*.py")");
        const std::string shown = spec::for_instance(pattern, "ID");
        if (const auto problem = spec::pattern_problem(shown))
            item.refuse(fmt::format(R"(watch: "{}" {})", printable(shown), *problem));
        patterns.push_back(std::move(pattern));
    };
    value.is(TomlNode::Type::string)
        ? read_pattern(value)
        : value.each_item(R"(an array of patterns, such as ["**/*.py", "!tests"])", read_pattern);
    const auto excludes = [](const std::string& pattern) { return pattern.starts_with('!'); };
    if (!patterns.empty() && std::ranges::all_of(patterns, excludes) &&
        value.context().diagnostics.errors() == earlier_errors)
        value.refuse(R"(watch has only patterns that exclude; add what to watch, such as "**")");
    return patterns;
}

schema::Type watch_schema() { return schema::either(schema::text(), schema::texts()); }

}  // namespace supd::config
