supd_library(event event2/http.h libevent-dev SHARED event STATIC libevent.a)
# A static link warns of getaddrinfo and the like, which are not called: --listen takes no host names.
supd_module(exporter supd_views PRIVATE lib_event)
