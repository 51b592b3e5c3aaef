#pragma once

#include <string>

#include "launcher.hpp"
#include "supd/engine/state.hpp"

// The answers to `show` and `exec`.
namespace supd::daemon {

// A node, or else the child of that name in a pool's template, which may have no instance.
struct NamedChild {
    spec::ChildPtr spec;
    engine::NodeId node = engine::no_node;
};
Result<NamedChild> find_named_child(const engine::State& state, const std::string& name);

// Variables often hold passwords, which only root and supd's own user may see.
enum class Variables : uint8_t { shown, hidden };
std::string show_json(const engine::State& state, const NamedChild& child, Variables variables);

// It reads the worker's files, so it may block.
Result<std::string> exec_json(const engine::State& state, const NamedChild& child, const Launcher& launcher);

}  // namespace supd::daemon
