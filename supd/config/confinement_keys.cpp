#include "confinement_keys.hpp"

#include <set>

#include "supd/base/capabilities.hpp"

namespace supd::config {

std::vector<std::string> read_capabilities(const Value& value) {
    Capabilities all = 0;
    value.each_item(
        R"(an array of names, such as ["NET_BIND_SERVICE"], or [] for none)", [&](const Value& item) {
            if (!item.is(TomlNode::Type::string)) item.expected("names in quotes");
            all |= item.unwrap(parse_capability(item.text_without_instance("the name of a capability")));
        });
    return capability_names(all);
}

std::vector<std::string> read_writable(const Value& value) {
    std::set<std::string> paths;
    value.each_item(R"(an array of paths, such as ["/var/lib/app", "/tmp"], or [] for none)",
                    [&](const Value& item) { paths.insert(item.path()); });
    return {paths.begin(), paths.end()};
}

}  // namespace supd::config
