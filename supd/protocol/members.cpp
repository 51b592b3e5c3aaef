#include "members.hpp"

#include <nlohmann/json.hpp>

namespace supd::protocol {
namespace {

using Json = nlohmann::json;

constexpr size_t max_depth = 16;
constexpr size_t max_members = 64;

// nlohmann's SAX interface.
class MemberReader {
public:
    std::vector<Member> members;
    Error error;

    bool null() { return take(std::monostate{}); }
    bool boolean(bool value) { return take(value); }
    bool number_integer(int64_t value) { return take(OtherInteger{std::to_string(value)}); }
    bool number_float(double, const std::string&) { return null(); }
    bool binary(Json::binary_t&) { return null(); }
    bool number_unsigned(uint64_t value) {
        return value > UINT32_MAX ? take(OtherInteger{std::to_string(value)})
                                  : take(static_cast<uint32_t>(value));
    }

    bool string(std::string& text) {
        if (text.find('\0') != std::string::npos) {
            refuse(failure("text cannot hold a NUL character"));
            return null();  // reading goes on, as the request's id may be still to come
        }
        if (depth_ < 2) return take(std::move(text));
        if (auto* list = std::get_if<std::vector<std::string>>(&members.back().value)) {
            list->push_back(std::move(text));
        }
        return true;
    }

    bool key(std::string& text) {
        if (depth_ > 1) return true;
        members.push_back({std::move(text), {}});
        return members.size() <= max_members || refuse(failure("it has more than {} fields", max_members));
    }

    bool start_object(size_t) { return (depth_ == 0 || null()) && descend(); }
    bool start_array(size_t) { return take(std::vector<std::string>{}) && descend(); }
    bool end_array() { return end_object(); }
    bool end_object() {
        --depth_;
        return true;
    }

    bool parse_error(size_t position, const std::string&, const Json::exception&) {
        return refuse(failure("it is not valid JSON at byte {}", position));
    }

private:
    bool take(decltype(Member::value) value) {
        if (depth_ == 0) return refuse(failure("it is not a JSON object"));
        if (depth_ > 1) value = std::monostate{};
        members.back().value = std::move(value);
        return true;
    }

    bool descend() {
        return ++depth_ <= max_depth || refuse(failure("it nests deeper than {} levels", max_depth));
    }

    bool refuse(Error cause) {
        if (error.message.empty()) error = std::move(cause);
        return false;
    }

    size_t depth_ = 0;
};

}  // namespace

Members read_members(std::string_view line) {
    MemberReader reader;
    // The parser would take a NUL for the end of the line, and ignore what follows.
    if (line.find('\0') != std::string_view::npos) reader.error = failure("it holds a NUL byte");
    if (Json::sax_parse(line, &reader) && reader.error.message.empty()) return {std::move(reader.members)};
    return {
        std::move(reader.members),
        failure(R"(cannot read the request: {}; send one line such as {{"version": 1, "command": "ping"}})",
                reader.error.message)};
}

}  // namespace supd::protocol
