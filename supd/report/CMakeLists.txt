supd_module(report supd_engine supd_sim supd_config PRIVATE lib_json)
supd_favour_speed(status.cpp)
