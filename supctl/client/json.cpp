#include "supctl/client/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "supd/base/json_writer.hpp"

namespace supctl {
namespace {

using Document = nlohmann::ordered_json;

Document read_document(std::string_view text) {
    Document document = Document::parse(text, nullptr, false);
    return document.is_discarded() ? Document{} : std::move(document);
}

std::string write_document(const Document& document) {
    return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

void prefix_if_brief_worker(Document& node, std::string_view prefix) {
    if (node.is_array() && !node.empty() && node.front().is_string())
        node.front().get_ref<std::string&>().insert(0, prefix);
}

void prefix_names(Document& value, std::string_view prefix, bool holds_names = false) {
    if (value.is_string() && holds_names) value.get_ref<std::string&>().insert(0, prefix);
    if (value.is_array()) {
        for (Document& item : value) prefix_names(item, prefix, holds_names);
    } else if (value.is_object()) {
        for (auto& [key, member] : value.get_ref<Document::object_t&>()) {
            if (key == "children") {
                for (Document& child : member) prefix_if_brief_worker(child, prefix);
            }
            prefix_names(
                member, prefix,
                key == "name" || key == "child" || key == "links" || key == "monitors" || key == "owner");
        }
    }
}

void expand_node(Document& node, const TreeFetcher& fetch) {
    if (!node.contains("socket") || !node["socket"].is_string()) {
        if (!node.contains("children")) return;
        for (Document& child : node["children"]) expand_node(child, fetch);
        return;
    }
    const auto status = fetch(node["socket"].get<std::string>());
    if (!status) {
        // A supervisor process that is starting or stopping may have no socket yet, which is no fault.
        if (node["state"] == "running") node["unreachable"] = status.error().message;
        return;
    }
    Document root = read_document(*status);
    prefix_names(root, node.value("name", "") + "/");
    // The node stands for the root of the nested tree, so it shows that root's restart policy.
    for (const char* key : {"strategy", "intensity", "period", "recent_restarts", "instances", "children"}) {
        if (root.contains(key)) node[key] = std::move(root[key]);
    }
}

void add_usage_fields(Document& node, const Tree& tree, size_t& next) {
    const Node& measured = tree.at(next++);
    if (measured.memory_bytes) node["memory_bytes"] = *measured.memory_bytes;
    if (measured.cpu_time) node["cpu_seconds"] = seconds(*measured.cpu_time);
    if (!node.contains("children")) return;
    for (Document& child : node["children"]) add_usage_fields(child, tree, next);
}

}  // namespace

Json::Json(std::string_view text) : value_(std::make_shared<Document>(read_document(text))) {}

Json Json::operator[](const char* key) const {
    const auto member = value_->find(key);
    if (member == value_->end()) return Json{std::make_shared<const Document>()};
    return Json{std::shared_ptr<const Document>{value_, &*member}};
}

std::vector<Json> Json::items() const {
    std::vector<Json> items;
    if (!value_->is_array()) return items;
    for (const Document& item : *value_)
        items.push_back(Json{std::shared_ptr<const Document>{value_, &item}});
    return items;
}

std::string Json::text() const {
    if (value_->is_string()) return value_->get<std::string>();
    return value_->is_number() ? dump() : "";
}

bool Json::is_true() const { return value_->is_boolean() && value_->get<bool>(); }

std::string Json::dump() const { return write_document(*value_); }

bool is_utf8(const std::string& word) {
    return std::ranges::all_of(word, [](char byte) { return static_cast<unsigned char>(byte) < 0x80; }) ||
           Json{JsonWriter{}.value(word).text()}.text() == word;
}

std::string qualify_names(std::string_view json, std::string_view prefix) {
    if (prefix.empty()) return std::string{json};
    Document document = read_document(json);
    prefix_if_brief_worker(document, prefix);
    prefix_names(document, prefix);
    return write_document(document);
}

std::string expand_processes(std::string status, const TreeFetcher& fetch) {
    // Most trees have no supervisor process, and need not pay for a document.
    constexpr std::string_view key = R"("socket":)";
    if (::memmem(status.data(), status.size(), key.data(), key.size()) == nullptr) return status;
    Document document = read_document(status);
    expand_node(document, fetch);
    return write_document(document);
}

std::string with_usage(std::string_view status, const Tree& tree) {
    Document document = read_document(status);
    size_t next = 0;
    add_usage_fields(document, tree, next);
    return write_document(document);
}

}  // namespace supctl
