// Debian has no static fmt. Used header-only, it would be compiled again for every module, which is a third
// of the build; so its functions are compiled here, once.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // keeps std::locale out of supd
#include <fmt/format-inl.h>

// The header leaves these two to the library.
FMT_BEGIN_NAMESPACE
namespace detail {
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
}  // namespace detail
FMT_END_NAMESPACE
