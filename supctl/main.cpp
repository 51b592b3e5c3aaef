#include <cstring>

#include "supctl/commands/command_line.hpp"
#include "supctl/supervisorctl/supervisorctl.hpp"
#include "supd/base/name_lookup.hpp"

int main(int argc, char** argv) {
    if (argc > 0 && std::string_view{::basename(argv[0])} == "supervisorctl") {
        supd::configure_name_lookup();
        return supctl::supervisorctl::run(argc, argv);
    }
    return supctl::run_command_line({argv + 1, argv + argc}, SUPD_VERSION);
}
