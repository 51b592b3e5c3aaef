supd_library(inih ini.h libinih-dev SHARED inih STATIC libinih.a)
supd_module(import supd_spec lib_inih)
