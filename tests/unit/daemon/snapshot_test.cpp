#include "../../../supd/daemon/snapshot.hpp"

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "supd/base/bounds.hpp"
#include "supd/base/files.hpp"

TEST_CASE("every value in a snapshot of format 1 is still there once it has been loaded") {
    const auto text = supd::read_file(SOURCE_DIR "/tests/fixtures/snapshot-1.json", supd::bounds::mib);
    REQUIRE(text);
    const auto snapshot = supd::daemon::parse_snapshot(*text);
    REQUIRE_MESSAGE(static_cast<bool>(snapshot), snapshot.error().message);

    const nlohmann::json given = nlohmann::json::parse(*text).flatten();
    const nlohmann::json kept = nlohmann::json::parse(supd::daemon::write_snapshot(*snapshot)).flatten();
    CHECK(given.size() > 1000);
    for (const auto& value : given.items()) {
        CAPTURE(value.key());
        REQUIRE(kept.contains(value.key()));
        CHECK(kept[value.key()].dump() == value.value().dump());
    }
}
