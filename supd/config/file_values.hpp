#pragma once

#include "schema.hpp"
#include "supd/spec/worker.hpp"
#include "value.hpp"

// The values that name the files which a worker's variables come from, and the directories that it needs.
namespace supd::config {

// Adds to `env` and `secrets`, which may hold those of [defaults].
void read_variables(const Value& value, spec::ExecContext& exec_context);
schema::Type variables_schema();

std::vector<spec::EnvFile> read_env_files(const Value& value);
std::vector<spec::EnvFile> read_daemon_env_files(const Value& value);
schema::Type env_files_schema();

std::vector<spec::Directory> read_directories(const Value& value);
schema::Type directories_schema();

}  // namespace supd::config
