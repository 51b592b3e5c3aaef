#include "supd/base/capabilities.hpp"

#include <sys/capability.h>

#include <cctype>
#include <limits>
#include <memory>
#include <new>

#include "supd/base/text.hpp"

namespace supd {
namespace {

constexpr std::string_view capability_prefix = "cap_";
constexpr int capability_count = std::numeric_limits<Capabilities>::digits;

struct FreeInLibcap {
    void operator()(void* object) const { ::cap_free(object); }
};

using CapabilityState = std::unique_ptr<std::remove_pointer_t<cap_t>, FreeInLibcap>;

// Empty for a number that libcap has no name for.
std::string capability_name(cap_value_t number) {
    const std::unique_ptr<char, FreeInLibcap> text{::cap_to_name(number)};
    if (!text) throw std::bad_alloc{};
    std::string name = text.get();
    if (!name.starts_with(capability_prefix)) return {};
    name.erase(0, capability_prefix.size());
    for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    return name;
}

}  // namespace

Result<Capabilities> parse_capability(std::string_view text) {
    std::string word = keyword_form(text);
    if (word.starts_with(capability_prefix)) word.erase(0, capability_prefix.size());
    // libcap reads only as far as the name goes, so it would take "chown,kill" for "chown".
    cap_value_t number = 0;
    if (::cap_from_name(fmt::format("{}{}", capability_prefix, word).c_str(), &number) == 0 &&
        keyword_form(capability_name(number)) == word)
        return Capabilities{1} << number;
    const std::string guess = did_you_mean(word, capability_names(~Capabilities{0}));
    return failure(
        R"("{}" is not a capability{})", printable(text),
        guess.empty() ? R"(; use one name from capabilities(7), such as "NET_BIND_SERVICE")" : guess);
}

std::vector<std::string> capability_names(Capabilities set) {
    std::vector<std::string> names;
    for (cap_value_t number = 0; number < capability_count; ++number) {
        if ((set >> number & 1U) == 0) continue;
        if (std::string name = capability_name(number); !name.empty()) names.push_back(std::move(name));
    }
    return names;
}

Result<OwnCapabilities> own_capabilities() {
    const CapabilityState state{::cap_get_proc()};
    if (!state) return errno_error("cannot read the capabilities");
    OwnCapabilities own;
    for (cap_value_t number = 0; number < ::cap_max_bits(); ++number) {
        const auto is_in = [&](cap_flag_t set) {
            cap_flag_value_t value = CAP_CLEAR;
            return ::cap_get_flag(state.get(), number, set, &value) == 0 && value == CAP_SET;
        };
        const Capabilities bit = Capabilities{1} << number;
        if (is_in(CAP_EFFECTIVE)) own.effective |= bit;
        if (is_in(CAP_PERMITTED)) own.permitted |= bit;
    }
    return own;
}

Capabilities own_bounding_set() {
    Capabilities set = 0;
    for (cap_value_t number = 0; number < ::cap_max_bits(); ++number) {
        if (::cap_get_bound(number) != 0) set |= Capabilities{1} << number;
    }
    return set;
}

Result<> keep_only_capabilities(Capabilities kept) {
    const CapabilityState state{::cap_get_proc()};
    if (!state) return errno_error("cannot read the capabilities");
    for (cap_value_t number = 0; number < ::cap_max_bits(); ++number) {
        if ((kept >> number & 1U) != 0) continue;
        for (const cap_flag_t set : {CAP_EFFECTIVE, CAP_PERMITTED, CAP_INHERITABLE})
            ::cap_set_flag(state.get(), set, 1, &number, CAP_CLEAR);
    }
    if (::cap_set_proc(state.get()) < 0) return errno_error("cannot drop capabilities");
    return {};
}

}  // namespace supd
