#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "document.hpp"
#include "supd/base/function_ref.hpp"
#include "supd/base/time.hpp"
#include "supd/config/substitution.hpp"
#include "supd/spec/worker.hpp"

namespace supd::config {

// The state that is shared while the values of one file are read.
struct ReadContext {
    Diagnostics& diagnostics;
    const Environment* environment = nullptr;  // without one, `${...}` is ordinary text
    std::string directory;
    size_t expanded_bytes = 0;  // what substitution and [defaults] have added to the tree
    size_t instance_uses = 0;   // how often ${instance:id} has been substituted
    bool dev = false;
};

using Keywords = std::span<const std::string_view>;

// Reads a TOML node as a duration, a path and so on. A bad value throws a ValueError, which `try_read` turns
// into a diagnostic, so that reading goes on and one pass finds every error.
class Value {
public:
    Value(const TomlNode& node, ReadContext& context) : Value(node, context, node.key) {}

    const TomlNode& node() const { return node_; }
    ReadContext& context() const { return context_; }
    std::string_view name() const { return name_; }
    bool is(TomlNode::Type type) const { return node_.type == type; }

    // Runs `read` and reports the error that it throws. Returns whether there was none.
    bool try_read(FunctionRef<void()> read) const;
    [[noreturn]] void refuse(std::string message) const;
    [[noreturn]] void refuse_key(std::string message) const;
    [[noreturn]] void expected(std::string_view what) const;

    template <typename T>
    T unwrap(Result<T> result) const {
        if (!result) refuse(fmt::format("{}: {}", name_, result.error().message));
        return std::move(*result);
    }

    void each_member(FunctionRef<void(const Value&)> read) const;
    void each_item(std::string_view what, FunctionRef<void(const Value&)> read) const;

    // The results of these may hold spec::instance_placeholder.
    std::string scalar() const;                     // a string, a whole number or a boolean, as text
    std::string text(std::string_view what) const;  // not empty
    std::string path() const;
    std::string account() const;

    // These may also hold a spec::env_reference.
    std::string scalar_with_references() const;
    spec::Command command() const;

    // These do not accept ${instance:id}.
    std::string text_without_instance(std::string_view what) const;
    bool is_word(std::string_view word) const;
    size_t choice(Keywords words, std::string_view otherwise = {}) const;
    template <NamedEnum Enum>
    Enum choice() const {
        return static_cast<Enum>(choice(enum_names<Enum>));
    }
    std::optional<bool> as_boolean() const;  // nothing if it is not one
    bool boolean() const;
    int64_t integer(int64_t least, int64_t most, std::string_view otherwise = {}) const;
    uint32_t count(size_t least, size_t most) const;
    uint32_t count_or_infinity() const;
    uint64_t size() const;
    uint32_t mode(uint32_t most = 0777) const;
    int signal() const;
    Duration duration(Keywords other_keywords = {}) const;
    Duration positive_duration() const;
    Duration duration_or_infinity() const;

private:
    struct ValueError {
        Position position;
        std::string message;
    };

    Value(const TomlNode& node, ReadContext& context, std::string_view name)
        : node_(node), context_(context), name_(name) {}
    Template substituted() const;

    const TomlNode& node_;
    ReadContext& context_;
    std::string_view name_;
};

// Empty for a bare name.
std::string directory_of(const std::string& path);

// `path`, resolved against `directory` if it is relative.
std::string path_from(std::string_view directory, std::string_view path);

}  // namespace supd::config
