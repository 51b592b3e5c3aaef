#pragma once

#include <cstdint>
#include <string_view>

namespace supd {

// FNV-1a. Programs of different releases must agree on it, which std::hash does not promise.
inline uint64_t stable_hash(std::string_view text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    return hash;
}

}  // namespace supd
