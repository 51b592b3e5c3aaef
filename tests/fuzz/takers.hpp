#pragma once

#include <string_view>

#include "supd/config/config.hpp"

// Each is a Target's `take`. The comment on its definition gives the form of an input that has several parts.
namespace supd::fuzz {

// tree_file.cpp
bool take_tree(std::string_view input);
bool take_command(std::string_view input);
bool take_env_file(std::string_view input);
bool take_duration(std::string_view input);
bool take_limit(std::string_view input);

// schedules.cpp
bool take_cron(std::string_view input);

// patterns.cpp
bool take_patterns(std::string_view input);

// imports.cpp
bool take_import(std::string_view input);
bool take_supervisord(std::string_view input);
bool take_procfile(std::string_view input);
bool take_expansion(std::string_view input);

// messages.cpp
bool take_request(std::string_view input);
bool take_notify(std::string_view input);
bool take_pid_file(std::string_view input);

// stored.cpp
bool take_snapshot(std::string_view input);
bool take_history(std::string_view input);

// journal.cpp
bool take_journal(std::string_view input);
bool take_checkpoint(std::string_view input);

// output.cpp
bool take_escapes(std::string_view input);
bool take_repeats(std::string_view input);

// listener.cpp
bool take_conversation(std::string_view input);
bool take_pool(std::string_view input);

// supervisorctl.cpp
bool take_address(std::string_view input);
bool take_names(std::string_view input);
bool take_status(std::string_view input);

// client.cpp
bool take_client(std::string_view input);

// What holds for any kind of file that supd runs. Returns whether there is a tree.
bool check_loaded(const config::Loaded& loaded);

}  // namespace supd::fuzz
