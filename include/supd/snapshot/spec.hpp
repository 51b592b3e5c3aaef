#pragma once

#include "supd/snapshot/archive.hpp"
#include "supd/spec/tree.hpp"

// The spec's types are saved by their SUPD_FIELDS and SUPD_ENUM. These are the exceptions, so include this
// header wherever a part of a spec is saved.
namespace supd::snapshot {

// The released format has "surroundings" for `exec_context`, and "unix" for `unix_socket`.
void fields(Archive& a, spec::Worker& worker);
void fields(Archive& a, spec::Probe::Kind& kind);
void fields(Archive& a, spec::Listen::Kind& kind);
// It also has one path for `env_file`.
void fields(Archive& a, spec::ExecContext& exec_context);

// Loading refuses what could not have come from a tree file.
void fields(Archive& a, spec::Command& command);
void fields(Archive& a, spec::Supervisor& supervisor);
void fields(Archive& a, spec::Child& child);
void fields(Archive& a, spec::Tree& tree);

// Refuses a `root` with names that repeat, or that is too deep or too large.
void check_root(Archive& a, const spec::ChildPtr& root);

}  // namespace supd::snapshot
