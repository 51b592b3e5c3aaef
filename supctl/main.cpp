#include "supctl/commands/run.hpp"

int main(int argc, char** argv) { return supctl::run({argv + 1, argv + argc}, SUPD_VERSION); }
