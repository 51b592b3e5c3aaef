#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "supd/base/name_lookup.hpp"

int main(int argc, char** argv) {
    supd::configure_name_lookup();
    return doctest::Context{argc, argv}.run();
}
