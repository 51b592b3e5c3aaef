#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "pointer_depth.hpp"
#include "supd/base/json_writer.hpp"
#include "supd/base/text.hpp"
#include "supd/snapshot/archive.hpp"

namespace supd::snapshot {
namespace {

using Json = nlohmann::json;

// JSON holds only Unicode, so each byte is written as the character that has its number.
std::string latin1_to_utf8(std::string_view bytes) {
    std::string text;
    text.reserve(bytes.size());
    for (const char each : bytes) {
        const auto byte = static_cast<unsigned char>(each);
        if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
        text += static_cast<char>(byte & (byte >= 0x80 ? 0xbf : 0x7f));
    }
    return text;
}

// The parser has checked that `text` is valid UTF-8.
std::optional<std::string> utf8_to_latin1(std::string_view text) {
    std::string bytes;
    for (size_t i = 0; i < text.size(); ++i) {
        const auto lead = static_cast<unsigned char>(text[i]);
        if (lead > 0xc3) return std::nullopt;
        bytes += static_cast<char>(lead < 0x80 ? lead : (lead & 3) << 6 | (text[++i] & 0x3f));
    }
    return bytes;
}

// The text is {"value": ..., "shared": [...]}, and a pointer is an index into "shared". Saving builds no
// Json: that takes many times the memory, and its destructor allocates, so it could not survive bad_alloc.
struct Document {
    struct Object {
        Archive::Shared pointer;
        TypeTag type = nullptr;
    };

    bool loading = false;
    std::optional<Error> error;
    Json shared = Json::array();
    JsonWriter shared_out{};
    std::map<const void*, size_t> saved;
    std::vector<Object> loaded;
    size_t pointer_depth = 0;
};

struct Cursor {
    Json* json = nullptr;       // when loading
    JsonWriter* out = nullptr;  // when saving
    const Cursor* above = nullptr;
    std::string_view name;  // empty for an item of a list
    size_t index = 0;
    // When saving: which bracket has been opened for this value, and must be closed.
    mutable bool is_object = false;
    mutable bool is_array = false;

    std::string path() const {
        if (above == nullptr) return "snapshot";
        return above->path() + (name.empty() ? fmt::format("[{}]", index) : fmt::format(".{}", name));
    }
};

class JsonArchive final : public Archive {
public:
    static void enter(Document& document, const Cursor& cursor, Visit visit);

    bool loading() const override;
    void refuse(std::string_view why) override;
    bool failed() const override;
    bool boolean(bool value) override;
    int64_t integer(int64_t value, int64_t least, int64_t most) override;
    uint64_t natural(uint64_t value, uint64_t most) override;
    void bytes(std::string& value) override;
    bool present(bool is_present) override;
    size_t length(size_t count) override;
    void item(size_t index, Visit visit) override;
    void field(std::string_view name, Visit visit) override;
    size_t choice(size_t index, std::span<const std::string_view> names) override;
    Shared shared(const Shared& value, TypeTag type, FunctionRef<Shared(Archive&)> visit) override;

private:
    JsonArchive(Document& document, const Cursor& cursor) : document_(document), cursor_(cursor) {}
    bool expect(bool holds, std::string_view what);

    Document& document_;
    const Cursor& cursor_;
};

void JsonArchive::enter(Document& document, const Cursor& cursor, Visit visit) {
    const size_t start = document.loading ? 0 : cursor.out->text().size();
    JsonArchive inner{document, cursor};
    visit(inner);
    if (document.loading) return;
    if (cursor.is_object) cursor.out->end_object();
    if (cursor.is_array) cursor.out->end_array();
    if (cursor.out->text().size() == start) cursor.out->value(nullptr);
}

bool JsonArchive::loading() const { return document_.loading; }
bool JsonArchive::failed() const { return document_.error.has_value(); }

void JsonArchive::refuse(std::string_view why) {
    if (!failed()) document_.error = failure("{}: {}", cursor_.path(), printable(why));
}

bool JsonArchive::expect(bool holds, std::string_view what) {
    if (!holds) refuse(fmt::format("expected {}", what));
    return !failed();
}

void JsonArchive::field(std::string_view name, Visit visit) {
    Cursor inner{.out = cursor_.out, .above = &cursor_, .name = name};
    if (loading()) {
        const std::string key{name};
        if (!expect(cursor_.json->is_object(), "an object") || !cursor_.json->contains(key)) return;
        inner.json = &(*cursor_.json)[key];
    } else {
        if (!std::exchange(cursor_.is_object, true)) cursor_.out->begin_object();
        cursor_.out->key(name);
    }
    enter(document_, inner, visit);
}

size_t JsonArchive::length(size_t count) {
    if (loading()) return expect(cursor_.json->is_array(), "a list") ? cursor_.json->size() : 0;
    cursor_.out->begin_array();
    cursor_.is_array = true;
    return count;
}

void JsonArchive::item(size_t index, Visit visit) {
    enter(document_, {loading() ? &(*cursor_.json)[index] : nullptr, cursor_.out, &cursor_, {}, index},
          visit);
}

bool JsonArchive::boolean(bool value) {
    if (loading()) return expect(cursor_.json->is_boolean(), "true or false") && cursor_.json->get<bool>();
    cursor_.out->value(value);
    return value;
}

int64_t JsonArchive::integer(int64_t value, int64_t least, int64_t most) {
    if (!loading()) {
        cursor_.out->value(value);
        return value;
    }
    const Json& json = *cursor_.json;
    const bool fits = json.is_number_unsigned() ? json.get<uint64_t>() <= static_cast<uint64_t>(most)
                                                : json.is_number_integer() && json.get<int64_t>() >= least;
    if (!fits) refuse(fmt::format("expected a whole number from {} to {}", least, most));
    return fits ? json.get<int64_t>() : 0;
}

uint64_t JsonArchive::natural(uint64_t value, uint64_t most) {
    if (!loading()) {
        cursor_.out->value(value);
        return value;
    }
    const bool fits = cursor_.json->is_number_unsigned() && cursor_.json->get<uint64_t>() <= most;
    if (!fits) refuse(fmt::format("expected a whole number from 0 to {}", most));
    return fits ? cursor_.json->get<uint64_t>() : 0;
}

void JsonArchive::bytes(std::string& value) {
    if (!loading()) {
        cursor_.out->value(latin1_to_utf8(value));
    } else if (expect(cursor_.json->is_string(), "a string")) {
        std::optional<std::string> found = utf8_to_latin1(cursor_.json->get_ref<const std::string&>());
        if (!found) return refuse("expected no character past U+00FF");
        value = std::move(*found);
    }
}

size_t JsonArchive::choice(size_t index, std::span<const std::string_view> names) {
    std::string name{index < names.size() ? names[index] : ""};
    bytes(name);
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<size_t>(found - names.begin());
    refuse("expected " + list_in_words({names.begin(), names.end()}, "or"));
    return 0;
}

bool JsonArchive::present(bool is_present) { return loading() ? !cursor_.json->is_null() : is_present; }

Archive::Shared JsonArchive::shared(const Shared& value, TypeTag type, FunctionRef<Shared(Archive&)> visit) {
    if (!present(value != nullptr)) return nullptr;
    const auto visit_in = [&](Json* json, JsonWriter* out) {
        Shared found;
        enter(document_, {json, out, cursor_.above, cursor_.name, cursor_.index},
              [&](Archive& inner) { found = visit(inner); });
        return found;
    };
    if (!loading()) {
        if (!document_.saved.contains(value.get())) {
            JsonWriter object;
            visit_in(nullptr, &object);
            document_.shared_out.raw(object.text());
            document_.saved.emplace(value.get(), document_.saved.size());
        }
        natural(document_.saved.at(value.get()), UINT64_MAX);
        return value;
    }
    const size_t index = natural(0, UINT64_MAX);
    if (!expect(index < document_.loaded.size(), "the index of a shared object") ||
        !expect(document_.pointer_depth < max_pointer_depth, "shared objects that nest less deeply")) {
        return nullptr;
    }
    Document::Object& object = document_.loaded[index];
    if (object.type == nullptr) {
        ++document_.pointer_depth;
        object = {visit_in(&document_.shared[index], nullptr), type};
        --document_.pointer_depth;
    }
    return expect(object.type == type, "a shared object of another type") ? object.pointer : nullptr;
}

}  // namespace

std::string Archive::write_json(Visit visit) {
    Document document;
    document.shared_out.begin_array();
    JsonWriter out;
    JsonArchive::enter(document, {.out = &out.begin_object().key("value")}, visit);
    return out.key("shared").raw(document.shared_out.end_array().text()).end_object().take();
}

Result<> Archive::read_json(std::string_view text, Visit visit) {
    Json whole = Json::parse(text, nullptr, false);
    if (!whole.is_object() || !whole["shared"].is_array() || !whole.contains("value")) {
        return failure("this is not a snapshot, or only part of one");
    }
    Document document{.loading = true};
    document.shared = std::move(whole["shared"]);
    document.loaded.resize(document.shared.size());
    JsonArchive::enter(document, {.json = &whole["value"]}, visit);
    if (document.error) return *document.error;
    return {};
}

}  // namespace supd::snapshot
