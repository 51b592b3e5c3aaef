#include "supctl/commands/command_line.hpp"

int main(int argc, char** argv) { return supctl::run_command_line({argv + 1, argv + argc}, SUPD_VERSION); }
