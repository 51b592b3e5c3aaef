#pragma once

// supctl under the name `supervisorctl`: that program's options, commands, lines and exit statuses.
namespace supctl::supervisorctl {

// Returns the exit status.
int run(int argc, char** argv);

}  // namespace supctl::supervisorctl
