#include "supd/config/shown_values.hpp"

#include "document.hpp"

namespace supd::config {
namespace {

void collect_values(const TomlNode& parent, const std::string& prefix,
                    std::map<std::string, std::string>& values) {
    size_t index = 0;
    for (const TomlNode& node : parent.children) {
        const std::string key =
            prefix + (parent.type == TomlNode::Type::array ? std::to_string(index++) : node.key);
        if (node.type == TomlNode::Type::table || node.type == TomlNode::Type::array) {
            collect_values(node, key + ".", values);
        } else {
            values[key] = node.text;
        }
    }
}

}  // namespace

std::map<std::string, std::string> shown_values(std::string toml) {
    toml.erase(0, toml.find('\n'));  // the table's header
    Diagnostics diagnostics;
    std::map<std::string, std::string> values;
    if (const auto document = parse_document(diagnostics.add_file("show", std::move(toml)), diagnostics))
        collect_values(*document, "", values);
    return values;
}

}  // namespace supd::config
