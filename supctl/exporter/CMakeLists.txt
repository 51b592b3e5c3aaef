supd_library(event event2/http.h libevent-dev SHARED event STATIC libevent.a)
supd_module(exporter supd_views PRIVATE lib_event)
