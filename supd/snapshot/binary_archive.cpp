#include <map>
#include <vector>

#include "pointer_depth.hpp"
#include "supd/snapshot/archive.hpp"

// The binary form has no names and no types: just each value in the order of its `fields`. A number takes
// seven bits to the byte, with the top bit set on all but its last. Most numbers are 0, so a 0 is followed by
// a count of the further ones that come straight after it.
namespace supd::snapshot {
namespace {

constexpr char max_further_zeros = 15;

class BinaryWriter final : public Archive {
public:
    explicit BinaryWriter(std::string& out) : out_(out) {}

    bool loading() const override { return false; }
    void refuse(std::string_view) override {}
    bool failed() const override { return false; }

    bool boolean(bool value) override { return natural(value ? 1 : 0, 1) != 0; }

    int64_t integer(int64_t value, int64_t, int64_t) override {
        // The sign goes into the lowest bit. Adding 2 then makes `never`, the commonest large value, wrap to
        // 0.
        const uint64_t shifted = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
        natural(shifted + 2, 0);
        return value;
    }

    uint64_t natural(uint64_t value, uint64_t) override {
        if (value == 0) return zero();
        uint64_t rest = value;
        for (; rest >= 0x80; rest >>= 7) out_ += static_cast<char>(rest | 0x80);
        out_ += static_cast<char>(rest);
        return value;
    }

    void bytes(std::string& value) override {
        length(value.size());
        out_ += value;
    }

    bool present(bool is_present) override { return boolean(is_present); }
    size_t length(size_t count) override { return natural(count, 0); }
    void item(size_t, Visit visit) override { visit(*this); }
    void field(std::string_view, Visit visit) override { visit(*this); }
    size_t choice(size_t index, std::span<const std::string_view>) override { return natural(index, 0); }

    // 0 for null, 1 and then the object where it first appears, and afterwards 2 plus its number.
    Shared shared(const Shared& value, TypeTag, FunctionRef<Shared(Archive&)> visit) override {
        const auto known = numbers_.find(value.get());
        if (natural(!value ? 0 : known == numbers_.end() ? 1 : 2 + known->second, 0) != 1) return value;
        visit(*this);
        numbers_.emplace(value.get(), numbers_.size());
        return value;
    }

private:
    uint64_t zero() {
        if (out_.size() == end_of_zeros_ && out_.back() < max_further_zeros) {
            ++out_.back();
        } else {
            end_of_zeros_ = out_.append(2, '\0').size();
        }
        return 0;
    }

    std::string& out_;
    size_t end_of_zeros_ = std::string::npos;
    std::map<const void*, size_t> numbers_;
};

class BinaryReader final : public Archive {
public:
    explicit BinaryReader(std::string_view in) : in_(in) {}

    Result<> outcome() {
        if (!in_.empty() || zeros_left_ > 0) refuse("it is too long");
        return error_ ? *error_ : Result<>{};
    }

    bool loading() const override { return true; }
    bool failed() const override { return error_.has_value(); }
    void refuse(std::string_view why) override {
        if (!error_) error_ = Error{std::string{why}};
        in_ = {};
    }

    bool boolean(bool) override { return natural(0, 1) != 0; }

    int64_t integer(int64_t, int64_t, int64_t) override {
        const uint64_t shifted = natural(0, UINT64_MAX) - 2;
        return failed() ? 0 : static_cast<int64_t>(shifted >> 1 ^ (0 - (shifted & 1)));
    }

    uint64_t natural(uint64_t, uint64_t most) override {
        if (zeros_left_ == 0 && in_.size() >= 2 && in_[0] == 0) {
            zeros_left_ = 1 + (in_[1] & max_further_zeros);
            in_.remove_prefix(2);
        }
        if (zeros_left_ > 0) {
            --zeros_left_;
            return 0;
        }
        uint64_t value = 0;
        for (int shift = 0; shift < 64 && !in_.empty(); shift += 7) {
            const auto byte = static_cast<unsigned char>(in_.front());
            in_.remove_prefix(1);
            value |= uint64_t{byte & 0x7fU} << shift;
            if (byte >= 0x80) continue;
            if (value != 0 && value <= most) return value;
            break;
        }
        refuse("it is cut short or damaged");
        return 0;
    }

    void bytes(std::string& value) override {
        const size_t size = length(0);
        if (size > in_.size()) return refuse("it is cut short or damaged");
        value = in_.substr(0, size);
        in_.remove_prefix(size);
    }

    bool present(bool) override { return boolean(false); }
    size_t length(size_t) override { return natural(0, in_.size() * (size_t{1} + max_further_zeros)); }
    void item(size_t, Visit visit) override { visit(*this); }
    void field(std::string_view, Visit visit) override { visit(*this); }
    size_t choice(size_t, std::span<const std::string_view> names) override {
        return natural(0, names.size() - 1);
    }

    Shared shared(const Shared&, TypeTag type, FunctionRef<Shared(Archive&)> visit) override {
        const size_t number = natural(0, 1 + objects_.size());
        if (number == 0) return nullptr;
        if (number == 1 ? pointer_depth_ == max_pointer_depth : objects_[number - 2].type != type) {
            refuse("it is damaged");
            return nullptr;
        }
        if (number > 1) return objects_[number - 2].pointer;
        ++pointer_depth_;
        Shared pointer = visit(*this);
        --pointer_depth_;
        objects_.push_back({pointer, type});
        return pointer;
    }

private:
    struct Object {
        Shared pointer;
        TypeTag type = nullptr;
    };

    std::string_view in_;
    int zeros_left_ = 0;
    std::optional<Error> error_;
    std::vector<Object> objects_;
    size_t pointer_depth_ = 0;
};

}  // namespace

void Archive::write_binary(std::string& out, Visit visit) {
    BinaryWriter writer{out};
    visit(writer);
}

Result<> Archive::read_binary(std::string_view in, Visit visit) {
    BinaryReader reader{in};
    visit(reader);
    return reader.outcome();
}

}  // namespace supd::snapshot
