#include "supd/base/name_lookup.hpp"

#include <nss.h>

#include <initializer_list>

namespace supd {

void configure_name_lookup() {
#ifdef SUPD_STATIC
    // A static program that loads one of the system's NSS modules can crash in it.
    for (const char* database : {"passwd", "group", "initgroups"}) __nss_configure_lookup(database, "files");
    __nss_configure_lookup("hosts", "files dns");
#endif
}

}  // namespace supd
