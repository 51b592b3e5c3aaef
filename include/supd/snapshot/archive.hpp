#pragma once

#include <chrono>
#include <concepts>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "supd/base/enums.hpp"
#include "supd/base/fields.hpp"
#include "supd/base/function_ref.hpp"
#include "supd/base/result.hpp"

// Plain data to JSON text or to bytes, and back. A type with SUPD_FIELDS or SUPD_ENUM needs nothing more. Any
// other, or one that has to be checked when it is loaded, gets a function named `fields`, which serves both
// directions. That goes in the type's own namespace or in this one, and not in an anonymous one:
//
//     void fields(Archive& a, Pet& pet) {
//         a("name", pet.name);
//         a("kind", pet.kind);
//         if (a.loading() && pet.name.empty()) a.refuse("a pet needs a name");
//     }
//
//     std::string text = snapshot::save(pet);
//     Result<> loaded = snapshot::load(text, pet);
//
// Integers, strings of any bytes, times, optionals, pairs, variants, standard containers and shared_ptr<const
// T> need no such function. A field that the text lacks keeps its value, so that a later release can add
// fields.
namespace supd::snapshot {

// Its address tells one type from another. The programs are built without typeid.
template <typename T>
inline constexpr char type_tag = 0;
using TypeTag = const char*;

// Saves or loads one value of the document.
class Archive {
public:
    using Visit = FunctionRef<void(Archive&)>;

    static std::string write_json(Visit visit);
    static Result<> read_json(std::string_view text, Visit visit);
    static void write_binary(std::string& out, Visit visit);
    static Result<> read_binary(std::string_view in, Visit visit);

    virtual bool loading() const = 0;

    // Fails the load, naming this value's path. Only the first refusal counts, and nothing more is read.
    virtual void refuse(std::string_view why) = 0;
    virtual bool failed() const = 0;

    template <typename T>
    void operator()(std::string_view name, T& value) {
        field(name, [&](Archive& inner) { fields(inner, value); });
    }

    // An enum that counts from 0, with a name for each value in order.
    template <typename Enum>
    void one_of(Enum& value, std::span<const std::string_view> names) {
        const size_t index = choice(static_cast<size_t>(value), names);
        if (loading()) value = static_cast<Enum>(index);
    }

    // What the overloads below are made of. Each saves its argument, or gives what it loads.
    virtual bool boolean(bool value) = 0;
    virtual int64_t integer(int64_t value, int64_t least, int64_t most) = 0;
    virtual uint64_t natural(uint64_t value, uint64_t most) = 0;
    virtual void bytes(std::string& value) = 0;
    virtual bool present(bool is_present) = 0;
    virtual size_t length(size_t count) = 0;
    virtual void item(size_t index, Visit visit) = 0;
    virtual void field(std::string_view name, Visit visit) = 0;
    virtual size_t choice(size_t index, std::span<const std::string_view> names) = 0;
    using Shared = std::shared_ptr<const void>;
    virtual Shared shared(const Shared& value, TypeTag type, FunctionRef<Shared(Archive&)> visit) = 0;

protected:
    ~Archive() = default;
};

// Changes nothing in `value`.
template <typename T>
std::string save(T& value) {
    return Archive::write_json([&](Archive& a) { fields(a, value); });
}

// After a failure, `value` is fit only to be destroyed.
template <typename T>
Result<> load(std::string_view text, T& value) {
    return Archive::read_json(text, [&](Archive& a) { fields(a, value); });
}

// The binary form is many times faster and smaller, but only the same binary can read it. It is for the
// journal, and for what supd's own processes tell each other.
template <typename T>
void append_binary(std::string& out, const T& value) {
    Archive::write_binary(out, [&](Archive& a) { fields(a, const_cast<T&>(value)); });
}

template <typename T>
Result<> load_binary(std::string_view in, T& value) {
    return Archive::read_binary(in, [&](Archive& a) { fields(a, value); });
}

template <NamedEnum Enum>
void fields(Archive& a, Enum& value) {
    a.one_of(value, std::span<const std::string_view>{enum_names<Enum>});
}

template <HasFields T>
void fields(Archive& a, T& object) {
    for_each_field(object, [&](std::string_view name, auto& value) { a(name, value); });
}

inline void fields(Archive& a, std::string& text) { a.bytes(text); }

template <std::integral Number>
void fields(Archive& a, Number& number) {
    using Limits = std::numeric_limits<Number>;
    Number found{};
    if constexpr (std::same_as<Number, bool>) {
        found = a.boolean(number);
    } else if constexpr (Limits::is_signed) {
        found = static_cast<Number>(a.integer(number, Limits::min(), Limits::max()));
    } else {
        found = static_cast<Number>(a.natural(number, Limits::max()));
    }
    if (a.loading()) number = found;
}

// None is negative, so that the difference of two cannot overflow.
inline void fields(Archive& a, std::chrono::nanoseconds& duration) {
    const int64_t count = a.integer(duration.count(), 0, std::numeric_limits<int64_t>::max());
    if (a.loading()) duration = std::chrono::nanoseconds{count};
}

template <typename Clock>
void fields(Archive& a, std::chrono::time_point<Clock, std::chrono::nanoseconds>& time) {
    std::chrono::nanoseconds since_epoch = time.time_since_epoch();
    fields(a, since_epoch);
    if (a.loading()) time = std::chrono::time_point<Clock, std::chrono::nanoseconds>{since_epoch};
}

template <typename T>
void fields(Archive& a, std::optional<T>& value) {
    const bool present = a.present(value.has_value());
    if (a.loading()) value = present ? std::optional<T>{T{}} : std::nullopt;
    if (value) fields(a, *value);
}

// An alternative is known by its index, so new ones go at the end.
template <typename... Alternatives>
void fields(Archive& a, std::variant<Alternatives...>& value) {
    size_t index = value.index();
    a("alternative", index);
    if (index >= sizeof...(Alternatives)) return a.refuse("expected a known alternative");
    size_t each = 0;
    if (a.loading()) ((each++ == index ? void(value = Alternatives{}) : void()), ...);
    std::visit(
        [&](auto& held) {
            if constexpr (!std::is_empty_v<std::decay_t<decltype(held)>>) a("value", held);
        },
        value);
}

// The casts let a map's keys and a set's members be saved. They are loaded into objects that are not const.
template <typename First, typename Second>
void fields(Archive& a, std::pair<First, Second>& pair) {
    if (a.length(2) != 2) return a.refuse("expected a pair");
    a.item(0, [&](Archive& inner) { fields(inner, const_cast<std::remove_const_t<First>&>(pair.first)); });
    a.item(1, [&](Archive& inner) { fields(inner, pair.second); });
}

template <typename T>
struct Loadable : std::type_identity<T> {};
template <typename Key, typename Value>
struct Loadable<std::pair<const Key, Value>> : std::type_identity<std::pair<Key, Value>> {};

template <typename Container>
requires requires(Container items, typename Container::value_type item) {
    items.insert(items.end(), std::move(item));
}
void fields(Archive& a, Container& items) {
    using Item = typename Container::value_type;
    const size_t count = a.length(items.size());
    size_t index = 0;
    if (!a.loading()) {
        for (const Item& item : items) {
            a.item(index++, [&](Archive& inner) { fields(inner, const_cast<Item&>(item)); });
        }
        return;
    }
    items.clear();
    while (index < count && !a.failed()) {
        typename Loadable<Item>::type item{};
        a.item(index++, [&](Archive& inner) { fields(inner, item); });
        items.insert(items.end(), std::move(item));
    }
}

// Pointers that were equal come back equal.
template <typename T>
void fields(Archive& a, std::shared_ptr<const T>& pointer) {
    const Archive::Shared found = a.shared(pointer, &type_tag<T>, [&](Archive& inner) {
        auto object = inner.loading() ? std::make_shared<T>() : std::const_pointer_cast<T>(pointer);
        fields(inner, *object);
        return object;
    });
    if (a.loading()) pointer = std::static_pointer_cast<const T>(found);
}

}  // namespace supd::snapshot
