#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "supctl/client/node.hpp"

namespace supctl {

// A small piece of JSON from the daemon. What is missing, or of another type, reads as empty.
class Json {
public:
    explicit Json(std::string_view text);

    Json operator[](const char* key) const;
    std::vector<Json> items() const;
    std::string text() const;  // a string's content, or a number's digits
    bool is_true() const;
    std::string dump() const;

private:
    explicit Json(std::shared_ptr<const nlohmann::ordered_json> value) : value_(std::move(value)) {}

    std::shared_ptr<const nlohmann::ordered_json> value_;
};

// JSON can carry only UTF-8, and it is better to refuse an argument than to send it changed.
bool is_utf8(const std::string& word);

// Puts `prefix` before every child's name, so that names from a supervisor process become SUPERVISOR/NAME.
std::string qualify_names(std::string_view json, std::string_view prefix);

// Fills each supervisor process in a status with the tree that `fetch` gets from its socket. If that fails,
// the node gets the error as `unreachable`.
using TreeFetcher = std::function<Result<std::string>(const std::string& socket)>;
std::string expand_processes(std::string status, const TreeFetcher& fetch);

// Adds `memory_bytes` and `cpu_seconds` to a status, from the tree that was parsed from it.
std::string with_usage(std::string_view status, const Tree& tree);

}  // namespace supctl
